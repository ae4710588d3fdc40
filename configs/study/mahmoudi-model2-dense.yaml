# Tables 7 and 8 of Mahmoudi et al. for Model-2, with 6 epochs instead of 100 and 48 px inputs instead of 100 px. The
# learning rate is halved before each of the last three epochs.
# The dense layers' offset c is initialized to 0.3, the best value for degree 3 in mahmoudi-offsets.
title: Mahmoudi's Model-2, dense layers
data:
  fer2013: {base: paper/fer2013, model.network.size: 48}
set:
  model.network.pool_kernel: null
  trainer.max_epochs: 6
  lr_scheduler: {class_path: torch.optim.lr_scheduler.MultiStepLR, init_args: {milestones: [3, 4, 5], gamma: 0.5}}
seeds: [0, 1, 2]
baseline: plain
models:
  plain:
    paper: {fer2013: 70.49}
  printed poly3:
    paper: {fer2013: 71.28}
    model.network.dense_kernel: &poly3
      {class_path: fer_kernels.nn.Polynomial, init_args: {degree: 3, offset: 0.3, elementwise: true, normalize: false}}
  printed gaussian:
    paper: {fer2013: 71.06}
    model.network.dense_kernel: {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
  printed poly3 with a first kervolution:
    paper: {fer2013: 61.73}
    model.network.dense_kernel: *poly3
    model.network.conv_kernel:
      {class_path: fer_kernels.nn.Polynomial, init_args: {degree: 3, elementwise: true, normalize: false}}
    model.network.conv_where: first
  normalised gaussian:
    model.network.dense_kernel: fer_kernels.nn.Gaussian
