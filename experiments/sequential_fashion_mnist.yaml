format: 1
title: Fashion-MNIST row by row
profile: vo2_bench
parameters: {dt: 1.8 us, substeps: 2}
data: {name: fashion_mnist, time_axis: 1}   # 28 steps of 28 pixels
network:
  hidden: [128, 128]
  initial_rate: 0.2
  surrogate: {alpha: 5}
  reset_grad: detach
training: {epochs: 6, learning_rate: 4e-2, schedule: cosine}
controls: true
check: 100
