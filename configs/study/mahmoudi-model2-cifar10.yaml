# The CIFAR-10 rows of Tables 2, 3, 4 and 7 of Mahmoudi et al., with 6 epochs instead of 100. The learning rate is
# halved before each of the last three epochs.
# The baseline's published accuracy is from Table 4; Tables 2 and 3 give 86.87, and Table 7 gives 86.92.
title: Mahmoudi's Model-2 on CIFAR-10
data:
  cifar10: {base: paper/cifar10}
set:
  model.network.pool_kernel: null
  trainer.max_epochs: 6
  lr_scheduler: {class_path: torch.optim.lr_scheduler.MultiStepLR, init_args: {milestones: [3, 4, 5], gamma: 0.5}}
seeds: [0, 1, 2]
baseline: plain
models:
  plain:
    paper: {cifar10: 88.42}
  printed poly3 pooling:
    paper: {cifar10: 90.97}
    model.network.pool_kernel: &poly3
      {class_path: fer_kernels.nn.Polynomial, init_args: {degree: 3, elementwise: true, normalize: false}}
  printed poly3 first kervolution:
    paper: {cifar10: 88.73}
    model.network.conv_kernel: *poly3
    model.network.conv_where: first
  printed poly3 dense:
    paper: {cifar10: 89.37}
    model.network.dense_kernel:
      {class_path: fer_kernels.nn.Polynomial, init_args: {degree: 3, offset: 0.3, elementwise: true, normalize: false}}
  printed gaussian last kervolution:
    paper: {cifar10: 90.13}
    model.network.conv_kernel: &gaussian
      {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
    model.network.conv_where: last
  average pooling:
    paper: {cifar10: 88.12}
    model.network.pooling: average
  linear pooling:
    paper: {cifar10: 90.25}
    model.network.pool_kernel: fer_kernels.nn.Dot
  printed gaussian pooling:
    paper: {cifar10: 90.45}
    model.network.pool_kernel: *gaussian
