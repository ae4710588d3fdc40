# Table 3 of Mahmoudi et al., at full length, with the equations as published.
title: Mahmoudi's Table 3, a last kervolution
data:
  mnist: {base: paper/mnist}
  fashion-mnist: {base: paper/fashion-mnist}
  cifar10: {base: paper/cifar10}
  rafdb: {base: paper/rafdb}
  fer2013: {base: paper/fer2013}
  expw: {base: paper/expw}
set:
  model.network.pool_kernel: null
  model.network.conv_where: last
seeds: [0, 1, 2]
baseline: plain
models:
  plain:
    paper: {mnist: 98.50, fashion-mnist: 88.29, cifar10: 86.87, rafdb: 87.05, fer2013: 70.49, expw: 75.91}
  poly2:
    paper: {mnist: 98.89, fashion-mnist: 88.37, cifar10: 87.11, rafdb: 87.63, fer2013: 70.81, expw: 76.24}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 2, elementwise: true, normalize: false}
  poly3:
    paper: {mnist: 98.84, fashion-mnist: 88.45, cifar10: 87.23, rafdb: 88.03, fer2013: 70.95, expw: 76.82}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 3, elementwise: true, normalize: false}
  poly4:
    paper: {mnist: 98.62, fashion-mnist: 87.76, cifar10: 87.09, rafdb: 87.85, fer2013: 70.75, expw: 76.66}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 4, elementwise: true, normalize: false}
  poly5:
    paper: {mnist: 98.72, fashion-mnist: 87.45, cifar10: 86.97, rafdb: 87.15, fer2013: 69.76, expw: 75.45}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 5, elementwise: true, normalize: false}
  gaussian:
    paper: {mnist: 98.75, fashion-mnist: 89.33, cifar10: 90.13, rafdb: 89.36, fer2013: 71.15, expw: 77.21}
    model.network.conv_kernel: {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
