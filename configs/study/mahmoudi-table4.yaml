# Table 4 of Mahmoudi et al., at full length, with the equations as published.
title: Mahmoudi's Table 4, kernel pooling everywhere
data:
  mnist: {base: paper/mnist}
  fashion-mnist: {base: paper/fashion-mnist}
  cifar10: {base: paper/cifar10}
  rafdb: {base: paper/rafdb}
  fer2013: {base: paper/fer2013}
  expw: {base: paper/expw}
set:
  model.network.pool_kernel: null
  model.network.pool_where: everywhere
seeds: [0, 1, 2]
baseline: max
models:
  max:
    paper: {mnist: 99.05, fashion-mnist: 91.34, cifar10: 88.42, rafdb: 87.05, fer2013: 70.49, expw: 75.91}
  average:
    paper: {mnist: 99.17, fashion-mnist: 91.37, cifar10: 88.12, rafdb: 86.89, fer2013: 70.13, expw: 75.74}
    model.network.pooling: average
  linear:
    paper: {mnist: 98.85, fashion-mnist: 90.05, cifar10: 90.25, rafdb: 90.81, fer2013: 70.96, expw: 76.28}
    model.network.pool_kernel: fer_kernels.nn.Dot
  poly2:
    paper: {mnist: 99.26, fashion-mnist: 91.42, cifar10: 90.62, rafdb: 92.87, fer2013: 70.88, expw: 76.64}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 2, elementwise: true, normalize: false}
  poly3:
    paper: {mnist: 99.35, fashion-mnist: 91.79, cifar10: 90.97, rafdb: 93.21, fer2013: 71.35, expw: 76.81}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 3, elementwise: true, normalize: false}
  poly4:
    paper: {mnist: 98.73, fashion-mnist: 88.56, cifar10: 89.88, rafdb: 93.03, fer2013: 71.13, expw: 76.73}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 4, elementwise: true, normalize: false}
  poly5:
    paper: {mnist: 98.52, fashion-mnist: 87.91, cifar10: 89.61, rafdb: 92.64, fer2013: 69.91, expw: 75.56}
    model.network.pool_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 5, elementwise: true, normalize: false}
  gaussian:
    paper: {mnist: 99.11, fashion-mnist: 91.32, cifar10: 90.45, rafdb: 92.74, fer2013: 70.74, expw: 76.42}
    model.network.pool_kernel: {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
