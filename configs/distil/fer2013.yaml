# Distills two runs of teacher/fer2013 into the bundled fer2013 model. Intended for a GPU.
name: distil-fer2013
model:
  init_from: fer2013
  teachers:
    - runs/teacher-fer2013/version_0/checkpoints/best.ckpt
    - runs/teacher-fer2013/version_1/checkpoints/best.ckpt
  mixup: 0.5
  mirror: true
  compile: true
data:
  class_path: fer_kernels.datamodules.FER2013DataModule
  init_args:
    root: data/fer2013
    crop: given
    batch_size: 256
    augment: {rotate: 15, shear: 5, zoom: 0.15, shift: 0.08, gamma: 0.3, blur: 0.1, jpeg: 0.1, erase: 0.4, face_mask: 0.03}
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
