# Made the files beside it, through `fit` and spec.yaml. They stand for users' files: never make them again.
name: stored
model:
  network:
    class_path: fer_kernels.models.Model1
    init_args:
      size: 8
      widths: [4, 8]
      hidden: 16
      conv_kernel: fer_kernels.nn.Mixture
      pool_kernel: fer_kernels.nn.Gaussian
      dense_kernel: fer_kernels.nn.Polynomial
data:
  class_path: fer_kernels.datamodules.DigitsDataModule
  init_args:
    batch_size: 32
optimizer:
  class_path: fer_kernels.training.Muon
  init_args:
    adam_lr: 0.02
lr_scheduler:
  class_path: fer_kernels.training.WarmupDecay
trainer:
  accelerator: cpu
  max_epochs: 4
