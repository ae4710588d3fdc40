# Table 5 of Mahmoudi et al., at full length, with the equations as published.
title: Mahmoudi's Table 5, a first kernel pooling
data:
  mnist: {base: paper/mnist}
  fashion-mnist: {base: paper/fashion-mnist}
  cifar10: {base: paper/cifar10}
  rafdb: {base: paper/rafdb}
  fer2013: {base: paper/fer2013}
  expw: {base: paper/expw}
set:
  model.network.pool_kernel: null
  model.network.pool_where: first
seeds: [0, 1, 2]
baseline: max
models:
  max:
    paper: {mnist: 99.05, fashion-mnist: 91.34, cifar10: 88.42, rafdb: 87.05, fer2013: 70.49, expw: 75.91}
  average:
    paper: {mnist: 99.17, fashion-mnist: 91.37, cifar10: 88.12, rafdb: 86.89, fer2013: 70.13, expw: 75.74}
    model.network.pooling: average
  linear:
    paper: {mnist: 99.11, fashion-mnist: 90.58, cifar10: 88.15, rafdb: 87.19, fer2013: 70.26, expw: 75.95}
    model.network.pool_kernel: fer_kernels.nn.Dot
  poly2:
    paper: {mnist: 98.97, fashion-mnist: 89.80, cifar10: 87.71, rafdb: 86.92, fer2013: 70.08, expw: 75.82}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 2, elementwise: true, normalize: false}
  poly3:
    paper: {mnist: 99.24, fashion-mnist: 89.88, cifar10: 87.54, rafdb: 86.79, fer2013: 69.92, expw: 75.23}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 3, elementwise: true, normalize: false}
  poly4:
    paper: {mnist: 99.12, fashion-mnist: 90.32, cifar10: 87, rafdb: 86.57, fer2013: 69.79, expw: 74.84}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 4, elementwise: true, normalize: false}
  poly5:
    paper: {mnist: 99.10, fashion-mnist: 90.24, cifar10: 86.89, rafdb: 86.38, fer2013: 69.54, expw: 74.88}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 5, elementwise: true, normalize: false}
  gaussian:
    paper: {mnist: 98.43, fashion-mnist: 88.93, cifar10: 85.71, rafdb: 84.12, fer2013: 68.63, expw: 73.21}
    model.network.pool_kernel: {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
