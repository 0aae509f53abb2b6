format: 1
title: A convolutional VO2 network on Fashion-MNIST
profile: vo2_bench
data: fashion_mnist
network:
  kind: convolutional
  channels: [24, 32]
  hidden: [256]
  steps: 8
  surrogate: {name: sigmoid, alpha: 4}
  reset_grad: detach
  initial_rate: 0.2
training:
  epochs: 5
  batch_size: 64
  learning_rate: 8e-3
  schedule: cosine
