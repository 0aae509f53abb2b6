format: 1
title: Split Fashion-MNIST, one head for each task
profile: vo2_bench
data: fashion_mnist
tasks: {kind: split, count: 5, setting: task}
network:
  hidden: [256, 256]
  steps: 16
  reset_grad: detach
training:
  epochs: 2
  batch_size: 128
  learning_rate: 4e-3
methods:
  none:
  ewc:
    strength: [1e2, 1e3, 1e4, 1e5]   # the best on validation data is used
seeds: [0, 1, 2]
