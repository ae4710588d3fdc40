# Table 2 of Mahmoudi et al., at full length, with the equations as published.
title: Mahmoudi's Table 2, a first kervolution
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
  plain:
    paper: {mnist: 98.50, fashion-mnist: 88.29, cifar10: 86.87, rafdb: 87.05, fer2013: 70.49, expw: 75.91}
  poly2:
    paper: {mnist: 98.87, fashion-mnist: 89.74, cifar10: 87.81, rafdb: 87.62, fer2013: 70.82, expw: 76.64}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 2, elementwise: true, normalize: false}
  poly3:
    paper: {mnist: 99.04, fashion-mnist: 90.26, cifar10: 88.73, rafdb: 88.06, fer2013: 71.06, expw: 76.85}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 3, elementwise: true, normalize: false}
  poly4:
    paper: {mnist: 99.04, fashion-mnist: 90.61, cifar10: 88.52, rafdb: 87.88, fer2013: 70.88, expw: 76.53}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 4, elementwise: true, normalize: false}
  poly5:
    paper: {mnist: 98.99, fashion-mnist: 90.35, cifar10: 86.48, rafdb: 86.71, fer2013: 69.89, expw: 75.56}
    model.network.conv_kernel:
      class_path: fer_kernels.nn.Polynomial
      init_args: {degree: 5, elementwise: true, normalize: false}
  gaussian:
    paper: {mnist: 98.74, fashion-mnist: 89.53, cifar10: 88.48, rafdb: 87.89, fer2013: 70.98, expw: 76.75}
    model.network.conv_kernel: {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
