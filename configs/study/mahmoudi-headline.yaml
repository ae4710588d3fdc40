# The best FER2013 result of Mahmoudi et al., with 10 epochs instead of 100. Their schedule halves the learning rate
# after five epochs without improvement, which would not trigger in ten, so it is halved before each of the last four.
title: Mahmoudi's headline, degree-3 pooling against max pooling
data:
  fer2013: {base: paper/fer2013}
set:
  trainer.max_epochs: 10
  lr_scheduler: {class_path: torch.optim.lr_scheduler.MultiStepLR, init_args: {milestones: [6, 7, 8, 9], gamma: 0.5}}
seeds: [0, 1, 2]
baseline: max
models:
  max:
    paper: {fer2013: 70.49}
    model.network.pool_kernel: null
  printed poly3:
    paper: {fer2013: 71.35}
