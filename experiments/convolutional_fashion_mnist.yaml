format: 1
title: A convolutional VO2 network on Fashion-MNIST
profile: vo2_rc
data: fashion_mnist
network:
  kind: convolutional
  channels: [16, 32]
  hidden: [128]
  steps: 8
training:
  epochs: 5
  batch_size: 64
  learning_rate: 3e-3
  schedule: cosine
