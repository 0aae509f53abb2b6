format: 1
source: >-
  A VO2 device fitted while oscillating, from Table I of Debets et al., IEEE JETCAS 16(2), 2026, taken second-hand from
  a third party's notes. Checked against closed forms, alone and in coupled pairs, not against measurements.
model:
  name: ideal_switch
  doc: A volatile switch between two resistances, which takes no time and is the same for both polarities.
  terminals: {voltage: v, current: i}
  parameters:
    R_off: {unit: ohm, above: 0, doc: resistance while insulating}
    R_on: {unit: ohm, above: 0, doc: resistance while metallic}
    V_th: {unit: V, above: 0, doc: size of the voltage at which it turns on}
    V_hold: {unit: V, above: 0, doc: size of the voltage at which it turns off}
  require: [V_hold < V_th, R_on < R_off]
  states:
    closed: {values: [0, 1]}
  equations:
    - i = where(closed == 1, v / R_on, v / R_off)
  events:
    spike: {when: abs(v) >= V_th, while: closed == 0, then: [closed = 1]}
    release: {when: abs(v) <= V_hold, while: closed == 1, then: [closed = 0]}
  outputs: {latched: closed == 1}
parameters:
  R_off: 13.5 kohm
  R_on: 2.8 kohm
  V_th: 1.2 V
  V_hold: 0.4 V
