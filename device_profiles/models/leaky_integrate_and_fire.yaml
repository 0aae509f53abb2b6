format: 1
doc: A current charges a capacitor that leaks through a resistor.
input: {i_in: A}
parameters:
  R_d: {unit: ohm, above: 0, doc: leak resistance}
  C_m: {unit: F, above: 0, doc: membrane capacitor}
  V_th: {unit: V, doc: threshold}
  V_reset: {unit: V, default: 0, doc: voltage after a spike}
require:
  - V_reset < V_th
states:
  v: {unit: V, start: V_reset}
equations:
  - dv/dt = (i_in - v / R_d) / C_m
events:
  spike:
    when: v >= V_th
    then:
      - v = V_reset
outputs: {voltage: v, current: v / R_d, power: v * i_in}
