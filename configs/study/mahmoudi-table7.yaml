# Table 7 of Mahmoudi et al., at full length, with the equations as published.
# The dense layers' offset c is initialized to 0.3, the best value for degree 3 in mahmoudi-offsets.
title: Mahmoudi's Table 7, kernelized dense layers
data:
  mnist: {base: paper/mnist}
  fashion-mnist: {base: paper/fashion-mnist}
  cifar10: {base: paper/cifar10}
  rafdb: {base: paper/rafdb}
  fer2013: {base: paper/fer2013}
  expw: {base: paper/expw}
set:
  model.network.pool_kernel: null
  model.network.dense_where: everywhere
seeds: [0, 1, 2]
baseline: plain
models:
  plain:
    paper: {mnist: 99.07, fashion-mnist: 90.07, cifar10: 86.92, rafdb: 87.05, fer2013: 70.49, expw: 75.91}
  poly2:
    paper: {mnist: 99.12, fashion-mnist: 90.73, cifar10: 87.61, rafdb: 87.64, fer2013: 70.85, expw: 76.13}
    model.network.dense_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 2, offset: 0.3, elementwise: true, normalize: false}
  poly3:
    paper: {mnist: 99.11, fashion-mnist: 90.63, cifar10: 89.37, rafdb: 88.12, fer2013: 71.28, expw: 76.64}
    model.network.dense_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 3, offset: 0.3, elementwise: true, normalize: false}
  poly4:
    paper: {mnist: 99.09, fashion-mnist: 90.30, cifar10: 89.09, rafdb: 87.83, fer2013: 71.13, expw: 76.42}
    model.network.dense_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 4, offset: 0.3, elementwise: true, normalize: false}
  poly5:
    paper: {mnist: 99.01, fashion-mnist: 91.07, cifar10: 88.95, rafdb: 86.93, fer2013: 70.62, expw: 75.86}
    model.network.dense_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 5, offset: 0.3, elementwise: true, normalize: false}
  gaussian:
    paper: {mnist: 99.23, fashion-mnist: 90.79, cifar10: 89.11, rafdb: 88.03, fer2013: 71.06, expw: 76.51}
    model.network.dense_kernel: {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
