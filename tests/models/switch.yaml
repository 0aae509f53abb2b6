format: 1
model:
  input: {v_in: V}
  parameters:
    R_off: {unit: ohm, above: 0}
    R_on: {unit: ohm, above: 0}
    R_s: {unit: ohm, above: 0}
    C_m: {unit: F, above: 0}
    V_th: {unit: V}
    V_hold: {unit: V, above: 0}
  require: [V_hold < V_th, R_on < R_off]
  states:
    v: {unit: V}
    closed: {values: [0, 1]}
  equations:
    - i = where(closed == 1, v / R_on, v / R_off)
    - dv/dt = ((v_in - v) / R_s - i) / C_m
  events:
    spike: {when: v >= V_th, while: closed == 0, then: [closed = 1]}
    release: {when: v <= V_hold, while: closed == 1, then: [closed = 0]}
parameters: {R_off: 13.5k, R_on: 2.8k, R_s: 40k, C_m: 1n, V_th: 1.2, V_hold: 0.4}
dt: 4 us
substeps: 4
input_scale: 2 V
input_offset: 4 V
