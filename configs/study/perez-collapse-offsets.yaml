# The three highest learning rates of perez-collapse, for normalized polynomials with a lower initial offset c.
title: Collapse of the normalised polynomial, by its first offset
base: paper/perez
data:
  mnist: {}
  fashion-mnist: {data: fer_kernels.datamodules.FashionMNISTDataModule}
set:
  trainer.max_epochs: 1
  trainer.limit_train_batches: 500
  trainer.limit_val_batches: 40
rates: [0.2, 0.1, 0.05]
seeds: [0, 1, 2]
models:
  one c, from 0.3:
    model.network.conv_kernel.normalize: true
  one c, from 0.6:
    model.network.conv_kernel.offset: 0.6
    model.network.conv_kernel.normalize: true
