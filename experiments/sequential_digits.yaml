format: 1
title: Digits row by row, with a time constant learned for each neuron
profile: vo2_bench
parameters: {dt: 0.8 us, substeps: 3, input_scale: 3 V, input_offset: 0.5 V}
data: {name: digits, time_axis: 1}   # 8 steps of 8 pixels
network:
  hidden: [256, 256]
  learn: [C_m]
  surrogate: {alpha: 5}
  reset_grad: detach
training: {epochs: 30, learning_rate: 5e-2, schedule: cosine}
controls: true
