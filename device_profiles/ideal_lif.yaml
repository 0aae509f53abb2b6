format: 1
model: leaky_integrate_and_fire
source: The textbook neuron, not a device. Its time constant is ten steps, and it fires at 1.
parameters:
  R_d: 10 kohm
  C_m: 1 uF
  V_th: 1 V
dt: 1 ms
input_scale: 1 mA
input_offset: 0 A
