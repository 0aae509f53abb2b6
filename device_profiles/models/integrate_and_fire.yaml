format: 1
doc: A current charges a capacitor that never leaks.
input: {i_in: A}
parameters:
  C_m: {unit: F, above: 0, doc: membrane capacitor}
  V_th: {unit: V, doc: threshold}
  V_reset: {unit: V, default: 0, doc: voltage after a spike}
require:
  - V_reset < V_th
states:
  v: {unit: V, start: V_reset}
equations:
  - dv/dt = i_in / C_m
events:
  spike:
    when: v >= V_th
    then:
      - v = V_reset
outputs: {voltage: v, power: v * i_in}
