# Table 6 of Mahmoudi et al., at full length, with the equations as published.
title: Mahmoudi's Table 6, a last kernel pooling
data:
  mnist: {base: paper/mnist}
  fashion-mnist: {base: paper/fashion-mnist}
  cifar10: {base: paper/cifar10}
  rafdb: {base: paper/rafdb}
  fer2013: {base: paper/fer2013}
  expw: {base: paper/expw}
set:
  model.network.pool_kernel: null
  model.network.pool_where: last
seeds: [0, 1, 2]
baseline: max
models:
  max:
    paper: {mnist: 99.05, fashion-mnist: 91.34, cifar10: 88.42, rafdb: 87.05, fer2013: 70.49, expw: 75.91}
  average:
    paper: {mnist: 99.17, fashion-mnist: 91.37, cifar10: 88.12, rafdb: 86.89, fer2013: 70.13, expw: 75.74}
    model.network.pooling: average
  linear:
    paper: {mnist: 98.93, fashion-mnist: 90.42, cifar10: 87.52, rafdb: 87.12, fer2013: 70.06, expw: 75.87}
    model.network.pool_kernel: fer_kernels.nn.Dot
  poly2:
    paper: {mnist: 98.85, fashion-mnist: 89.94, cifar10: 87.28, rafdb: 86.89, fer2013: 69.87, expw: 75.66}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 2, elementwise: true, normalize: false}
  poly3:
    paper: {mnist: 98.78, fashion-mnist: 89.72, cifar10: 87.04, rafdb: 86.75, fer2013: 69.71, expw: 75.48}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 3, elementwise: true, normalize: false}
  poly4:
    paper: {mnist: 98.62, fashion-mnist: 89.37, cifar10: 86.79, rafdb: 86.69, fer2013: 69.58, expw: 75.36}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 4, elementwise: true, normalize: false}
  poly5:
    paper: {mnist: 98.90, fashion-mnist: 89.10, cifar10: 86.63, rafdb: 86.42, fer2013: 69.22, expw: 74.81}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 5, elementwise: true, normalize: false}
  gaussian:
    paper: {mnist: 99.03, fashion-mnist: 90.36, cifar10: 88.09, rafdb: 86.94, fer2013: 70.11, expw: 75.79}
    model.network.pool_kernel: {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
