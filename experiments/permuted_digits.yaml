format: 1
title: Five permuted-digit tasks
profile: vo2_bench
data: digits
tasks: {kind: permuted, count: 5}
network:
  hidden: [256, 256]
  steps: 16
  reset_grad: detach
training:
  epochs: 10
  batch_size: 64
  learning_rate: 2e-2
methods:
  none:
  ewc:
    strength: [5, 100, 2000]  # the best on validation data is used
    samples: 256
seeds: [0, 1]
