format: 1
source: >-
  Kvatinsky et al. (2015). The equations are those of the authors' Verilog-A; the values, of their Pt-Hf-Ti fit, are
  second-hand. Checked against two independent integrations, not against measurements.
model:
  name: vteam
  doc: A memristor with two voltage thresholds, a linear resistance and no window. A positive voltage raises its resistance.
  terminals: {voltage: v, current: i}
  parameters:
    R_on: {unit: ohm, above: 0, doc: resistance at w_on}
    R_off: {unit: ohm, above: 0, doc: resistance at w_off}
    v_on: {unit: V, below: 0, doc: threshold of the set}
    v_off: {unit: V, above: 0, doc: threshold of the reset}
    k_on: {unit: m/s, at_most: 0, doc: speed of the set at twice its threshold}
    k_off: {unit: m/s, at_least: 0, doc: and of the reset}
    alpha_on: {unit: 1, above: 0, doc: exponent of the set}
    alpha_off: {unit: 1, above: 0, doc: and of the reset}
    w_on: {unit: m, default: 0, doc: lower limit of the state w}
    w_off: {unit: m, doc: its upper limit}
    w_start: {unit: m, default: 0, doc: w at the start}
  require: [w_on < w_off, w_on <= w_start <= w_off]
  states:
    y: {unit: 1, start: (w_start - w_on) / (w_off - w_on), doc: "w, from 0 at w_on to 1 at w_off"}
  equations:
    - R = R_on + (R_off - R_on) * y
    - i = v / R
    - resetting = where(v > v_off and y < 1, k_off * abs(v / v_off - 1)^alpha_off, 0)
    - setting = where(v < v_on and y > 0, k_on * abs(v / v_on - 1)^alpha_on, 0)
    - dy/dt = (resetting + setting) / (w_off - w_on)
  events:  # a fixed step overshoots
    fully_off: {when: y > 1, then: [y = 1]}
    fully_on: {when: y < 0, then: [y = 0]}
  outputs: {resistance: R}
parameters:
  R_on: 100 ohm
  R_off: 2.5 kohm
  v_on: -0.53 V
  v_off: 0.5 V
  k_on: -80 m/s
  k_off: 4.03e-8 m/s
  alpha_on: 3
  alpha_off: 1
  w_off: 10 nm
