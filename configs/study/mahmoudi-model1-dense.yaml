# Tables 7 and 8 of Mahmoudi et al. for Model-1, with 2 or 3 epochs instead of 50. The learning rate is halved after
# each epoch.
# The dense layers' offset c is initialized to 0.3, the best value for degree 3 in mahmoudi-offsets, unless the model's
# name gives another value.
title: Mahmoudi's Model-1, dense layers
data:
  mnist: {base: paper/mnist, trainer.max_epochs: 2}
  fashion-mnist: {base: paper/fashion-mnist}
set:
  model.network.pool_kernel: null
  trainer.max_epochs: 3
  lr_scheduler: {class_path: torch.optim.lr_scheduler.StepLR, init_args: {step_size: 1, gamma: 0.5}}
seeds: [0, 1, 2]
baseline: plain
models:
  plain:
    paper: {mnist: 99.07, fashion-mnist: 90.07}
  printed poly3:
    paper: {mnist: 99.11, fashion-mnist: 90.63}
    model.network.dense_kernel: &poly3
      {class_path: fer_kernels.nn.Polynomial, init_args: {degree: 3, offset: 0.3, elementwise: true, normalize: false}}
  printed poly3, c from 1:
    model.network.dense_kernel: &from1
      {class_path: fer_kernels.nn.Polynomial, init_args: {degree: 3, elementwise: true, normalize: false}}
  printed gaussian:
    paper: {mnist: 99.23, fashion-mnist: 90.79}
    model.network.dense_kernel: &gaussian
      {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
  printed poly3 with a first kervolution:
    paper: {mnist: 98.96, fashion-mnist: 90.23}
    model.network.dense_kernel: *poly3
    model.network.conv_kernel: *from1
    model.network.conv_where: first
  normalised poly3:
    model.network.dense_kernel: fer_kernels.nn.Polynomial
  normalised gaussian:
    model.network.dense_kernel: fer_kernels.nn.Gaussian
