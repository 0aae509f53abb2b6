format: 1
doc: A two-state switch across a capacitor, fed through a load resistor (a Pearson-Anson oscillator).
input: {v_in: V}
parameters:
  R_off: {unit: ohm, above: 0, doc: device resistance while insulating}
  R_on: {unit: ohm, above: 0, doc: device resistance while metallic}
  V_th: {unit: V, doc: device voltage at which it turns on}
  V_hold: {unit: V, doc: device voltage at which it turns off}
  C_m: {unit: F, above: 0, doc: parallel capacitor}
  R_s: {unit: ohm, above: 0, doc: series load}
  R_sense: {unit: ohm, at_least: 0, default: 0, doc: resistor in series with the device}
  V_offset: {unit: V, default: 0, doc: voltage at which the on-branch meets zero current}
  G_probe: {unit: S, at_least: 0, default: 0, doc: conductance of a probe across the capacitor}
  C_probe: {unit: F, at_least: 0, default: 0, doc: capacitance of that probe and its cable}
require:
  - V_offset < V_hold < V_th
  - R_on < R_off
states:
  v: {unit: V, doc: capacitor voltage}
  closed: {values: [0, 1]}
equations:
  - i = where(closed == 1, (v - V_offset) / (R_on + R_sense), v / (R_off + R_sense))
  - v_device = v - i * R_sense
  - dv/dt = ((v_in - v) / R_s - G_probe * v - i) / (C_m + C_probe)
events:
  spike:
    when: v_device >= V_th
    while: closed == 0
    then:
      - closed = 1
  release:
    when: v_device <= V_hold
    while: closed == 1
    then:
      - closed = 0
outputs: {voltage: v, current: i, power: v_in * (v_in - v) / R_s, latched: closed == 1}
