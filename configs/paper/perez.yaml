# Perez's LeNet with polynomial kervolution on MNIST, with the published training settings.
name: paper-perez
model:
  network:
    class_path: fer_kernels.models.LeNet
    init_args:
      conv_kernel:
        class_path: fer_kernels.nn.Polynomial
        init_args:
          degree: 3
          offset: 0.3
          normalize: false
data:
  class_path: fer_kernels.datamodules.MNISTDataModule
  init_args:
    root: data
    batch_size: 50
optimizer:
  class_path: torch.optim.SGD
  init_args:
    lr: 0.00625
    momentum: 0.9
lr_scheduler:
  class_path: torch.optim.lr_scheduler.MultiStepLR
  init_args:
    milestones: [10, 15]
    gamma: 0.1
trainer:
  max_epochs: 20
