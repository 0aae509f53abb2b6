format: 1
model:
  input: {i_in: A}
  parameters:
    R_d: {unit: ohm, above: 0}
    C_m: {unit: F, above: 0}
    V_th: {unit: V, above: 0}
    tau_a: {unit: s, above: 0}
    V_jump: {unit: V, above: 0}
  states:
    v: {unit: V}
    a: {unit: V}
  equations:
    - dv/dt = (i_in - v / R_d) / C_m
    - da/dt = -a / tau_a
  events:
    spike:
      when: v > V_th + a
      then: [v = 0, a = a + V_jump]
parameters: {R_d: 500 Mohm, C_m: 20 pF, V_th: 0.5 V, tau_a: 30 ms, V_jump: 0.1 V}
dt: 1 ms
input_scale: 5 nA
