format: 1
title: How much spread, and how few levels, can a VO2 network take?
profile: vo2_bench
data: digits
synapses: reram_synapse
network:
  hidden: [128]
  reset_grad: detach
training:
  learning_rate: 2e-2
vary:
  spread: [0 %, 10 %, 20 %, 30 %]       # of R_d, C_m, R_s and V_th, from neuron to neuron
  synapses.levels: [2, 4, 8, 16, 32, 64]
  training.defect_aware: [false, true]
seeds: [0, 1, 2]
check: 20
