format: 1
source: Synthetic values.
model:
  doc: A switch behind an electrode's resistance.
  terminals: {voltage: v, current: i}
  parameters:
    R_off: {unit: ohm, above: 0}
    R_on: {unit: ohm, above: 0}
    R_e: {unit: ohm, above: 0}
    V_th: {unit: V}
    V_hold: {unit: V}
  require: [0 < V_hold < V_th]
  unknowns: {w: {unit: V}}
  states: {closed: {values: [0, 1]}}
  equations:
    - i = w / where(closed == 1, R_on, R_off)
    - 0 = v - w - R_e * i
  events:
    spike: {when: abs(w) >= V_th, while: closed == 0, then: [closed = 1]}
    release: {when: abs(w) <= V_hold, while: closed == 1, then: [closed = 0]}
parameters: {R_off: 99.9 kohm, R_on: 900 ohm, R_e: 100 ohm, V_th: 1.998 V, V_hold: 0.9 V, R_s: 20 kohm, C_m: 1 nF}
dt: 100 ns
drive_range: [0 V, 10 V]
