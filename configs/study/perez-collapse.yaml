# Perez's ten learning rates for 500 steps (about half an epoch), which is enough to detect early collapse.
title: Collapse over Perez's ten rates
base: paper/perez
data:
  mnist: {}
  fashion-mnist: {data: fer_kernels.datamodules.FashionMNISTDataModule}
set:
  trainer.max_epochs: 1
  trainer.limit_train_batches: 500
  trainer.limit_val_batches: 40
rates: [0.2, 0.1, 0.05, 0.025, 0.0125, 0.00625, 0.003125, 0.0015625, 0.00078125, 0.000390625]
seeds: [0, 1, 2]
baseline: cnn
models:
  cnn:
    model.network.conv_kernel: null
  literal polynomial: {}
  normalised, one c:
    model.network.conv_kernel.offset: 1.0
    model.network.conv_kernel.normalize: true
  normalised, c per filter:
    model.network.conv_kernel.offset: 1.0
    model.network.conv_kernel.normalize: true
    model.network.share_kernels: false
  normalised, c per filter from 0.6:
    model.network.conv_kernel.offset: 0.6
    model.network.conv_kernel.normalize: true
    model.network.share_kernels: false
