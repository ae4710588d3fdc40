# Trains the bundled fer2013 model on FER2013's original labels. Downloads ImageNet weights.
name: fer2013
cpu_bfloat16: true
model:
  network:
    class_path: fer_kernels.models.Backbone
    init_args:
      name: resnet18.a1_in1k
      pretrained: true
      up_to: layer3.0
      channels: 1
      size: 96
      conv_kernel: fer_kernels.nn.Gaussian
      conv_where: last
      dense_kernel: fer_kernels.nn.Polynomial
  label_smoothing: 0.1
  mirror: true
data:
  class_path: fer_kernels.datamodules.FER2013DataModule
  init_args:
    root: data/fer2013
    crop: given
    batch_size: 128
    augment:
      rotate: 15
      shear: 5
      zoom: 0.15
      shift: 0.08
      gamma: 0.3
      blur: 0.1
      jpeg: 0.1
      erase: 0.4
optimizer:
  class_path: fer_kernels.training.Muon
  init_args:
    lr: 0.01
lr_scheduler:
  class_path: fer_kernels.training.WarmupDecay
trainer:
  max_epochs: 30
