# Distills two runs of teacher/ferplus into the bundled ferplus model. Intended for a GPU.
name: distil-ferplus
model:
  init_from: ferplus
  teachers:
    - runs/teacher-ferplus/version_0/checkpoints/best.ckpt
    - runs/teacher-ferplus/version_1/checkpoints/best.ckpt
  mixup: 0.5
  compile: true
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
  class_path: fer_kernels.training.Muon
  init_args:
    lr: 0.01
lr_scheduler:
  class_path: fer_kernels.training.WarmupDecay
trainer:
  max_epochs: 120
  check_val_every_n_epoch: 5
  benchmark: true
