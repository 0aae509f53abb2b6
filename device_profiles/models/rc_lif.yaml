format: 1
doc: A capacitor charges through a series resistor, leaks through the device, and is emptied at the threshold.
input: {v_in: V}
parameters:
  R_d: {unit: ohm, above: 0, doc: device resistance in its insulating state}
  C_m: {unit: F, above: 0, doc: parallel capacitor}
  R_s: {unit: ohm, above: 0, doc: series resistor}
  V_th: {unit: V, doc: threshold}
  V_reset: {unit: V, default: 0, doc: voltage after a spike}
require:
  - V_reset < V_th
states:
  v: {unit: V, start: V_reset}
equations:
  - dv/dt = ((v_in - v) / R_s - v / R_d) / C_m
events:
  spike:
    when: v > V_th
    then:
      - v = V_reset
outputs: {voltage: v, current: v / R_d, power: v_in * (v_in - v) / R_s}
