# Tables 2 and 3 of Mahmoudi et al. for Model-2, with 6 epochs instead of 100 and 48 px inputs instead of 100 px. The
# learning rate is halved before each of the last three epochs.
title: Mahmoudi's Model-2, kervolution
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
  printed poly3 first:
    paper: {fer2013: 71.06}
    model.network.conv_kernel:
      {class_path: fer_kernels.nn.Polynomial, init_args: {degree: 3, elementwise: true, normalize: false}}
    model.network.conv_where: first
  printed gaussian last:
    paper: {fer2013: 71.15}
    model.network.conv_kernel: {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
    model.network.conv_where: last
  normalised gaussian last:
    model.network.conv_kernel: fer_kernels.nn.Gaussian
    model.network.conv_where: last
