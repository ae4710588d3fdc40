# A large teacher network for distil/ferplus. Downloads DINOv2's weights. Intended for a GPU.
name: teacher-ferplus
model:
  network:
    class_path: fer_kernels.models.Backbone
    init_args:
      name: vit_base_patch14_dinov2.lvd142m
      pretrained: true
      channels: 1
      size: 140
      drop_path: 0.15
  layer_decay: 0.8
  mixup: 0.3
data:
  class_path: fer_kernels.datamodules.FERPlusDataModule
  init_args:
    root: data/fer2013
    crop: given
    labels: votes
    balance: sampling
    balance_power: 0.3
    batch_size: 256
    augment: {rotate: 20, shear: 5, zoom: 0.15, shift: 0.1, gamma: 0.3, blur: 0.2, jpeg: 0.15, erase: 0.25, face_mask: 0.05}
optimizer:
  class_path: torch.optim.AdamW
  init_args:
    lr: 0.00015
    weight_decay: 0.05
lr_scheduler:
  class_path: fer_kernels.training.WarmupDecay
  init_args:
    warmup: 0.1
trainer:
  max_epochs: 14
  check_val_every_n_epoch: 2
  gradient_clip_val: 1.0
  benchmark: true
