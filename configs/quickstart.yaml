# Trains a kernel network on scikit-learn's digits in under a minute. Downloads nothing.
name: quickstart
model:
  network:
    class_path: fer_kernels.models.Model1
    init_args:
      size: 16
      hidden: 64
      conv_kernel: fer_kernels.nn.Polynomial
      conv_where: first
      pool_kernel: fer_kernels.nn.Gaussian
      dense_kernel: fer_kernels.nn.Polynomial
data:
  class_path: fer_kernels.datamodules.DigitsDataModule
  init_args:
    batch_size: 32
optimizer:
  class_path: torch.optim.Adam
  init_args:
    lr: 0.001
trainer:
  max_epochs: 8
