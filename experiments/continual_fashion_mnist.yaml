format: 1
title: Every method in the three settings of split Fashion-MNIST
profile: vo2_bench
data: fashion_mnist
tasks: {kind: split, count: 5}
network:
  hidden: [256, 256]
  steps: 8
  reset_grad: detach
training:
  epochs: 2
  batch_size: 128
  learning_rate: 4e-3
methods:
  none:
  ewc: {strength: [1e2, 1e3, 1e4, 1e5], samples: 256}
  online_ewc: {strength: [1e2, 1e3, 1e4, 1e5], samples: 256}
  si: {strength: [1e2, 1e3, 1e4, 1e5]}
  replay: {samples: 1000}
  joint:
vary:
  tasks.setting: [task, domain, class]
seeds: [0, 1, 2]
