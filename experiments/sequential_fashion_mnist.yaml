format: 1
title: Fashion-MNIST row by row
profile: vo2_bench
parameters: {dt: 2.4 us, substeps: 3, input_offset: 0.5 V}
data: {name: fashion_mnist, time_axis: 1}   # 28 steps of 28 pixels
network:
  hidden: [128, 128]
  initial_rate: 0.2
  surrogate: {alpha: 5}
  reset_grad: detach
training: {epochs: 4, learning_rate: 2e-2, schedule: cosine}
controls: true
check: 100
