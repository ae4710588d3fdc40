# Fine-tunes the bundled ferplus model on custom classes, one subdirectory of data.root per class. Downloads nothing.
name: folder
cpu_bfloat16: true
model:
  init_from: ferplus
  label_smoothing: 0.05
data:
  class_path: fer_kernels.datamodules.FolderDataModule
  init_args:
    root: data/folder
    crop: mtcnn
    batch_size: 32
    balance: sampling
    balance_power: 0.5
    augment:
      rotate: 15
      shear: 5
      zoom: 0.15
      shift: 0.08
      gamma: 0.3
optimizer:
  class_path: fer_kernels.training.Muon
  init_args:
    lr: 0.003
lr_scheduler:
  class_path: fer_kernels.training.WarmupDecay
trainer:
  max_epochs: 15
