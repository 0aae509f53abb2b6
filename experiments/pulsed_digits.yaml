format: 1
title: Five permuted-digit tasks, learned by pulses
profile: vo2_bench
synapses: {profile: reram_wearing, update: pulses}
data: digits
tasks: {kind: permuted, count: 5}
network:
  hidden: [512]
  steps: 16
  reset_grad: detach
training:
  epochs: 8
  learning_rate: 1e-2
methods:
  none:
  ewc:
    strength: [20, 60, 200]
    samples: 256
  metaplasticity:
    strength: [0.2, 0.7, 2]
seeds: [0, 1]
