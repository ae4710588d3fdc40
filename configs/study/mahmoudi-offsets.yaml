# Mahmoudi et al. do not give the initial value of the polynomial's offset c. This study selects one for each layer
# type, with one epoch at 48 px.
title: Where c starts in the printed degree-3 layers
base: paper/fer2013
set: {model.network.size: 48, trainer.max_epochs: 1}
baseline: max
models:
  max: {model.network.pool_kernel: null}
  pooling, c from 0.1: {model.network.pool_kernel.offset: 0.1}
  pooling, c from 0.3: {model.network.pool_kernel.offset: 0.3}
  pooling, c from 1: {}
  pooling, c from 3: {model.network.pool_kernel.offset: 3.0}
  normalised pooling: {model.network.pool_kernel.normalize: true}
  dense, c from 0.01:
    model.network.pool_kernel: null
    model.network.dense_kernel:
      {class_path: fer_kernels.nn.Polynomial, init_args: {offset: 0.01, elementwise: true, normalize: false}}
  dense, c from 0.03:
    model.network.pool_kernel: null
    model.network.dense_kernel:
      {class_path: fer_kernels.nn.Polynomial, init_args: {offset: 0.03, elementwise: true, normalize: false}}
  dense, c from 0.1:
    model.network.pool_kernel: null
    model.network.dense_kernel:
      {class_path: fer_kernels.nn.Polynomial, init_args: {offset: 0.1, elementwise: true, normalize: false}}
  dense, c from 0.3:
    model.network.pool_kernel: null
    model.network.dense_kernel:
      {class_path: fer_kernels.nn.Polynomial, init_args: {offset: 0.3, elementwise: true, normalize: false}}
  dense, c from 1:
    model.network.pool_kernel: null
    model.network.dense_kernel:
      {class_path: fer_kernels.nn.Polynomial, init_args: {offset: 1.0, elementwise: true, normalize: false}}
  first kervolution, c from 0.1:
    model.network.pool_kernel: null
    model.network.conv_where: first
    model.network.conv_kernel:
      {class_path: fer_kernels.nn.Polynomial, init_args: {offset: 0.1, elementwise: true, normalize: false}}
  first kervolution, c from 1:
    model.network.pool_kernel: null
    model.network.conv_where: first
    model.network.conv_kernel:
      {class_path: fer_kernels.nn.Polynomial, init_args: {offset: 1.0, elementwise: true, normalize: false}}
