# Table 8 of Mahmoudi et al., at full length, with the equations as published.
# The dense layers' offset c is initialized to 0.3, the best value for degree 3 in mahmoudi-offsets.
title: Mahmoudi's Table 8, a first kervolution with kernelized dense layers
data:
  mnist: {base: paper/mnist}
  fashion-mnist: {base: paper/fashion-mnist}
  cifar10: {base: paper/cifar10}
  rafdb: {base: paper/rafdb}
  fer2013: {base: paper/fer2013}
  expw: {base: paper/expw}
set:
  model.network.pool_kernel: null
  model.network.conv_where: first
seeds: [0, 1, 2]
baseline: plain
models:
  plain: {}
  poly2:
    paper: {mnist: 99.16, fashion-mnist: 91.19, cifar10: 65.86, rafdb: 72.81, fer2013: 62.41, expw: 58.72}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 2, elementwise: true, normalize: false}
    model.network.dense_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 2, offset: 0.3, elementwise: true, normalize: false}
  poly3:
    paper: {mnist: 98.96, fashion-mnist: 90.23, cifar10: 65.75, rafdb: 72.64, fer2013: 61.73, expw: 57.96}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 3, elementwise: true, normalize: false}
    model.network.dense_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 3, offset: 0.3, elementwise: true, normalize: false}
  poly4:
    paper: {mnist: 98.88, fashion-mnist: 89.64, cifar10: 61.87, rafdb: 69.58, fer2013: 59.86, expw: 57.41}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 4, elementwise: true, normalize: false}
    model.network.dense_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 4, offset: 0.3, elementwise: true, normalize: false}
  gaussian:
    paper: {mnist: 98.57, fashion-mnist: 88.92, cifar10: 61.20, rafdb: 68.12, fer2013: 59.12, expw: 56.87}
    model.network.conv_kernel: {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
    model.network.dense_kernel: {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
