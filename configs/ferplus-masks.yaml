# The final stage of the bundled ferplus model: fine-tuning at a low learning rate, with synthetic face masks.
name: ferplus-masks
cpu_bfloat16: true
model:
  init_from: ferplus
  network:
    class_path: fer_kernels.models.Backbone
    init_args:
      name: resnet18.a1_in1k
      up_to: layer3.0
      channels: 1
      size: 96
      conv_kernel: fer_kernels.nn.Gaussian
      conv_where: last
      dense_kernel: fer_kernels.nn.Polynomial
data:
  class_path: fer_kernels.datamodules.FERPlusDataModule
  init_args:
    root: data/fer2013
    crop: given
    labels: votes
    balance: sampling
    balance_power: 0.3
    batch_size: 128
    augment:
      rotate: 20
      shear: 5
      zoom: 0.15
      shift: 0.1
      gamma: 0.3
      blur: 0.2
      jpeg: 0.15
      erase: 0.25
      face_mask: 0.06
optimizer:
  class_path: fer_kernels.training.Muon
  init_args:
    lr: 0.0012
    adam_lr: 0.0005
lr_scheduler:
  class_path: fer_kernels.training.WarmupDecay
trainer:
  max_epochs: 3
