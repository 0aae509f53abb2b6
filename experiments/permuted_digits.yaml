format: 1
title: Five permuted-digit tasks
profile: vo2_rc
data: digits
tasks: {kind: permuted, count: 5}
network:
  hidden: [256, 256]
  steps: 16
training:
  epochs: 8
  batch_size: 32
  learning_rate: 2e-3
methods:
  none:
  ewc:
    strength: [100, 1000, 10000]   # the best on validation data is used
    samples: 256
seeds: [0, 1]
