# Mahmoudi et al. on MNIST: Model-1 with degree-3 polynomial pooling in every pooling layer, as published.
name: paper-mnist
model:
  network:
    class_path: fer_kernels.models.Model1
    init_args:
      channels: 1
      size: 28
      standardize_features: true
      pool_kernel:
        class_path: fer_kernels.nn.Polynomial
        init_args:
          degree: 3
          elementwise: true
          normalize: false
      pool_where: everywhere
data:
  class_path: fer_kernels.datamodules.MNISTDataModule
  init_args:
    root: data
    batch_size: 64
optimizer:
  class_path: torch.optim.Adam
  init_args:
    lr: 0.001
    fused: true
lr_scheduler:
  class_path: lightning.pytorch.cli.ReduceLROnPlateau
  init_args:
    monitor: val/accuracy
    mode: max
    factor: 0.5
    patience: 1  # halves the learning rate after 2 epochs without improvement
    threshold: 0
trainer:
  max_epochs: 50
