format: 1
model: integrate_and_fire
source: The textbook neuron, not a device. Each step adds the network's input to v, which fires at 1.
parameters:
  C_m: 1 uF
  V_th: 1 V
dt: 1 ms
input_scale: 1 mA
input_offset: 0 A
