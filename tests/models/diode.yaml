# A switch that conducts as a diode, behind the resistance of its electrodes. It switches on its own voltage.
format: 1
model:
  input: {v_in: V}
  parameters:
    R_s: {unit: ohm, above: 0}
    R_e: {unit: ohm, above: 0}
    C_m: {unit: F, above: 0}
    I_s: {unit: A, above: 0}
    V_T: {unit: V, above: 0}
    V_th: {unit: V}
  states:
    v: {unit: V}
  unknowns:
    w: {unit: V}
  equations:
    - i = I_s * expm1(w / V_T)
    - 0 = v - w - R_e * i
    - dv/dt = ((v_in - v) / R_s - i) / C_m
  events:
    spike: {when: w > V_th, then: [v = 0]}
  outputs: {voltage: v, current: i, power: v_in * (v_in - v) / R_s}
parameters: {R_s: 10k, R_e: 2k, C_m: 1n, I_s: 1e-14, V_T: 26 mV, V_th: 0.59}
dt: 0.9 us
input_scale: 1 V
