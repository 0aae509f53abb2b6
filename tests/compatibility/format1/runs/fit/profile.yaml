format: 1
name: vo2_switch_fit
parameters:
  R_off: 13500.0
  R_on: 2800.0
  V_th: 1.2
  V_hold: 0.4
  C_m: 2.0000853810422976e-09
  R_s: 40000.0
  R_sense: 0.0
  V_offset: 0.0
  G_probe: 0.0
  C_probe: 0.0
integrator: exponential
substeps: 1
reset: hard
source: 'Fitted to frequencies.csv. The fit is good. Not measured, but inherited from vo2_switch: R_off, R_on, V_th,
  V_hold, R_s.'
provenance:
  verdict: good
  causes: []
  bench:
  - name: frequencies.csv
    kind: frequency
  devsim: 0.1.0
  files:
    frequencies.csv: 6fb1b180b83b21016ed42c15c9593fa56d716708d18255f2d174ae030d199507
  parameters:
    R_off: inherited
    R_on: inherited
    V_th: inherited
    V_hold: inherited
    C_m: fitted
    R_s: inherited
    R_sense: default
    V_offset: default
    G_probe: default
    C_probe: default
model:
  format: 1
  name: threshold_switch
  doc: A two-state switch across a capacitor, fed through a load resistor (a Pearson-Anson oscillator).
  input:
    v_in: V
  parameters:
    R_off:
      unit: ohm
      above: '0'
      doc: device resistance while insulating
    R_on:
      unit: ohm
      above: '0'
      doc: device resistance while metallic
    V_th:
      unit: V
      doc: device voltage at which it turns on
    V_hold:
      unit: V
      doc: device voltage at which it turns off
    C_m:
      unit: F
      above: '0'
      doc: parallel capacitor
    R_s:
      unit: ohm
      above: '0'
      doc: series load
    R_sense:
      unit: ohm
      at_least: '0'
      default: '0'
      doc: resistor in series with the device
    V_offset:
      unit: V
      default: '0'
      doc: voltage at which the on-branch meets zero current
    G_probe:
      unit: S
      at_least: '0'
      default: '0'
      doc: conductance of a probe across the capacitor
    C_probe:
      unit: F
      at_least: '0'
      default: '0'
      doc: capacitance of that probe and its cable
  require:
  - V_offset < V_hold < V_th
  - R_on < R_off
  states:
    v:
      unit: V
      doc: capacitor voltage
    closed:
      values:
      - '0'
      - '1'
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
  outputs:
    voltage: v
    current: i
    power: v_in * (v_in - v) / R_s
    latched: closed == 1
