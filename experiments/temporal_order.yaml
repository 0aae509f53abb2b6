format: 1
title: Which time constant lets a VO2 network tell the order of three pulses?
profile: vo2_bench
parameters:
  dt: 0.8 us            # the same at every point, so the pulses always come 7 to 10 us apart
  substeps: 10
  input_scale: 1 V
data: temporal_order    # synthetic; chance is 1 in 6
network:
  hidden: [64, 64]
  surrogate: {alpha: 10}
  reset_grad: detach
training: {epochs: 20, learning_rate: 5e-2, schedule: cosine}
vary:
  C_m: [0.1 nF, 0.3 nF, 1 nF, 3 nF]   # time constants of 0.91 to 27 us
controls: true
check: 0
