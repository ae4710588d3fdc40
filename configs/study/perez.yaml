# Perez's learning rate search at full length. The `paper` accuracies are computed from his published raw results.
title: Perez's rate search
base: paper/perez
data:
  mnist: {target: 0.98}
  fashion-mnist: {target: 0.90, data: fer_kernels.datamodules.FashionMNISTDataModule}
rates: [0.2, 0.1, 0.05, 0.025, 0.0125, 0.00625, 0.003125, 0.0015625, 0.00078125, 0.000390625]
folds: 5
baseline: cnn
models:
  cnn:
    paper: {mnist: 99.19, fashion-mnist: 92.27}
    model.network.conv_kernel: null
  polynomial:
    paper: {mnist: 98.98, fashion-mnist: 90.83}
  mixture:
    paper: {mnist: 98.96, fashion-mnist: 90.86}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Mixture
      # sigma = 1/sqrt(2) makes the Gaussian exp(-distance^2).
      init_args: {degree: 3, offset: 0.3, sigma: 0.70710678, logit: 0.5, normalize: false}
