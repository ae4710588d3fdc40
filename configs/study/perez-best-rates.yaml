# Perez's three models at full length, each at its best published learning rate.
title: Perez's models at his best rates
base: paper/perez
data:
  mnist: {target: 0.98}
  fashion-mnist: {target: 0.90, data: fer_kernels.datamodules.FashionMNISTDataModule}
folds: 5
baseline: cnn
models:
  cnn:
    paper: {mnist: 99.19, fashion-mnist: 92.27}
    rate: {mnist: 0.025, fashion-mnist: 0.0125}
    model.network.conv_kernel: null
  polynomial:
    paper: {mnist: 98.98, fashion-mnist: 90.83}
    rate: {mnist: 0.00625, fashion-mnist: 0.0015625}
  mixture:
    paper: {mnist: 98.96, fashion-mnist: 90.86}
    rate: {mnist: 0.05, fashion-mnist: 0.025}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Mixture
      # sigma = 1/sqrt(2) makes the Gaussian exp(-distance^2).
      init_args: {degree: 3, offset: 0.3, sigma: 0.70710678, logit: 0.5, normalize: false}
