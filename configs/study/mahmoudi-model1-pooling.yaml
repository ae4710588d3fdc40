# Tables 4 to 6 of Mahmoudi et al. for Model-1, with 2 or 3 epochs instead of 50. The learning rate is halved after each
# epoch.
title: Mahmoudi's Model-1, pooling
data:
  mnist: {base: paper/mnist, trainer.max_epochs: 2}
  fashion-mnist: {base: paper/fashion-mnist}
set:
  model.network.pool_kernel: null
  trainer.max_epochs: 3
  lr_scheduler: {class_path: torch.optim.lr_scheduler.StepLR, init_args: {step_size: 1, gamma: 0.5}}
seeds: [0, 1, 2]
baseline: max
models:
  max:
    paper: {mnist: 99.05, fashion-mnist: 91.34}
  average:
    paper: {mnist: 99.17, fashion-mnist: 91.37}
    model.network.pooling: average
  linear:
    paper: {mnist: 98.85, fashion-mnist: 90.05}
    model.network.pool_kernel: fer_kernels.nn.Dot
  printed poly3:
    paper: {mnist: 99.35, fashion-mnist: 91.79}
    model.network.pool_kernel: &poly3
      {class_path: fer_kernels.nn.Polynomial, init_args: {degree: 3, elementwise: true, normalize: false}}
  printed poly5:
    paper: {mnist: 98.52, fashion-mnist: 87.91}
    model.network.pool_kernel: &poly5
      {class_path: fer_kernels.nn.Polynomial, init_args: {degree: 5, elementwise: true, normalize: false}}
  printed gaussian:
    paper: {mnist: 99.11, fashion-mnist: 91.32}
    model.network.pool_kernel: &gaussian
      {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
  printed poly3 first:
    paper: {mnist: 99.24, fashion-mnist: 89.88}
    model.network.pool_kernel: *poly3
    model.network.pool_where: first
  printed poly3 last:
    paper: {mnist: 98.78, fashion-mnist: 89.72}
    model.network.pool_kernel: *poly3
    model.network.pool_where: last
  normalised poly3:
    model.network.pool_kernel: fer_kernels.nn.Polynomial
  normalised gaussian:
    model.network.pool_kernel: fer_kernels.nn.Gaussian
