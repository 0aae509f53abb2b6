format: 1
name: stored
model: model.yaml
source: Synthetic values.
parameters:
  R_d: 100k
  C_m: 1e-9
  V_th: {value: 1 V, spread: 5 %}
dt: 10 us
integrator: euler
substeps: 2
reset: hard
input_scale: 100 uA
input_offset: 1 µA
threshold_noise: 1 %
