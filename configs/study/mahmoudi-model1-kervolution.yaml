# Tables 1 to 3 of Mahmoudi et al. for Model-1, with 2 or 3 epochs instead of 50. The learning rate is halved after each
# epoch.
title: Mahmoudi's Model-1, kervolution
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
    paper: {mnist: 98.50, fashion-mnist: 88.29}
  printed poly3:
    paper: {mnist: 99.16, fashion-mnist: 90.04}
    model.network.conv_kernel: &poly3
      {class_path: fer_kernels.nn.Polynomial, init_args: {degree: 3, elementwise: true, normalize: false}}
  printed poly5:
    paper: {mnist: 98.99, fashion-mnist: 89.71}
    model.network.conv_kernel: &poly5
      {class_path: fer_kernels.nn.Polynomial, init_args: {degree: 5, elementwise: true, normalize: false}}
  printed gaussian:
    paper: {mnist: 98.61, fashion-mnist: 88.78}
    model.network.conv_kernel: &gaussian
      {class_path: fer_kernels.nn.Gaussian, init_args: {sigma: 0.9, normalize: false}}
  printed poly3 first:
    paper: {mnist: 99.04, fashion-mnist: 90.26}
    model.network.conv_kernel: *poly3
    model.network.conv_where: first
  printed gaussian first:
    paper: {mnist: 98.74, fashion-mnist: 89.53}
    model.network.conv_kernel: *gaussian
    model.network.conv_where: first
  printed poly3 last:
    paper: {mnist: 98.84, fashion-mnist: 88.45}
    model.network.conv_kernel: *poly3
    model.network.conv_where: last
  printed gaussian last:
    paper: {mnist: 98.75, fashion-mnist: 89.33}
    model.network.conv_kernel: *gaussian
    model.network.conv_where: last
  normalised poly3:
    model.network.conv_kernel: fer_kernels.nn.Polynomial
  normalised gaussian:
    model.network.conv_kernel: fer_kernels.nn.Gaussian
