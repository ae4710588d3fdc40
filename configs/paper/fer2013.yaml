# Mahmoudi et al. on FER2013: Model-2 with degree-3 polynomial pooling in every pooling layer, as published.
name: paper-fer2013
model:
  network:
    class_path: fer_kernels.models.Model2
    init_args:
      channels: 1
      size: 100
      widths: [16, 32, 64, 128, 256]
      standardize_features: true
      pool_kernel:
        class_path: fer_kernels.nn.Polynomial
        init_args:
          degree: 3
          elementwise: true
          normalize: false
      pool_where: everywhere
data:
  class_path: fer_kernels.datamodules.FER2013DataModule
  init_args:
    root: data/fer2013
    crop: mtcnn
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
    patience: 4  # halves the learning rate after 5 epochs without improvement
    threshold: 0
trainer:
  max_epochs: 100
