format: 1
model: rc_lif
source: >-
  Illustrative values for a VO2 neuron that a bench could build, with a driver of 0 to 10 V; not a measured device.
parameters:
  R_d: 100 kohm
  C_m: 1 nF
  R_s: 10 kohm
  V_th: 0.8 V
drive_range: [0 V, 10 V]
