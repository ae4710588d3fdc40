title: Stored
base: config.yaml
seeds: [0, 1]
baseline: plain
target: 0.5
models:
  plain: {model.network.conv_kernel: null}
  mixture: {}
