format: 1
doc: A current charges a capacitor, which a threshold switch empties at once.
input: {i_in: A}
parameters:
  R_h: {unit: ohm, above: 0, doc: device resistance while insulating}
  R_sense: {unit: ohm, at_least: 0, doc: resistor in series with the device}
  C_m: {unit: F, above: 0, doc: parallel capacitor}
  V_th: {unit: V, doc: capacitor voltage at which it fires}
  V_reset: {unit: V, doc: capacitor voltage after a spike}
  t_hold: {unit: s, at_least: 0, default: 0, doc: how long the voltage is held after a spike}
require:
  - V_reset < V_th
states:
  v: {unit: V}
  held: {values: [0, 1]}
equations:
  - i = v / (R_h + R_sense)
  - dv/dt = where(held == 1, 0, (max(i_in, 0) - i) / C_m)
events:
  spike:
    when: v >= V_th
    while: held == 0
    then: [v = V_reset, held = 1]
  release: {after: spike, delay: t_hold, then: [held = 0]}
outputs:
  voltage: v
  current: i
  power: v * max(i_in, 0)
