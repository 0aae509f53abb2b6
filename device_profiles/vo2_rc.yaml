format: 1
model: rc_lif
source: Illustrative values for a VO2 neuron; not a measured device.
parameters:
  R_d: 5 kohm
  C_m: 3 uF
  R_s: 1.5 ohm
  V_th: 0.8 V
dt: 1 us
integrator: euler
input_scale: 1 V
input_offset: 0 V
