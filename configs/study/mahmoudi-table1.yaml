# Table 1 of Mahmoudi et al., at full length, with the equations as published.
title: Mahmoudi's Table 1, kervolution everywhere
data:
  mnist: {base: paper/mnist}
  fashion-mnist: {base: paper/fashion-mnist}
  cifar10: {base: paper/cifar10}
  rafdb: {base: paper/rafdb}
  fer2013: {base: paper/fer2013}
  expw: {base: paper/expw}
set:
  model.network.pool_kernel: null
  model.network.conv_where: everywhere
seeds: [0, 1, 2]
baseline: plain
models:
  plain:
    paper: {mnist: 98.50, fashion-mnist: 88.29, cifar10: 86.87, rafdb: 87.05, fer2013: 70.49, expw: 75.91}
  poly2:
    paper: {mnist: 99.05, fashion-mnist: 90.06, cifar10: 87.92, rafdb: 87.77, fer2013: 70.68, expw: 76.25}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 2, elementwise: true, normalize: false}
  poly3:
    paper: {mnist: 99.16, fashion-mnist: 90.04, cifar10: 88.64, rafdb: 87.93, fer2013: 70.95, expw: 76.32}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 3, elementwise: true, normalize: false}
  poly4:
    paper: {mnist: 99.02, fashion-mnist: 89.57, cifar10: 88.41, rafdb: 87.31, fer2013: 70.82, expw: 76.16}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 4, elementwise: true, normalize: false}
  poly5:
    paper: {mnist: 98.99, fashion-mnist: 89.71, cifar10: 87.13, rafdb: 86.04, fer2013: 69.65, expw: 75.80}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 5, elementwise: true, normalize: false}
  gaussian:
    paper: {mnist: 98.61, fashion-mnist: 88.78, cifar10: 87.51, rafdb: 87.33, fer2013: 70.78, expw: 76.23}
    model.network.conv_kernel: {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
