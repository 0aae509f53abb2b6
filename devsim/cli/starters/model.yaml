# A profile with a model of its own: change the equations to those of your device.
# Check it with: devsim profiles FILE
format: 1
source: Say where the equations and values come from.

model:
  doc: A threshold switch whose off-state conducts better at higher voltage, behind a load.
  input: {v_in: V}                 # one drive, with its unit
  parameters:                      # units are SI without a prefix; 1 for a plain number
    R_off: {unit: ohm, above: 0, doc: off resistance at low bias}
    V_bend: {unit: V, above: 0, doc: voltage over which the off conductance doubles}
    R_on: {unit: ohm, above: 0, doc: on resistance}
    V_th: {unit: V, doc: it turns on here}
    V_hold: {unit: V, doc: and off here}
    C_m: {unit: F, above: 0, doc: parallel capacitor}
    R_s: {unit: ohm, above: 0, role: load, doc: series load}
  require:
    - 0 < V_hold < V_th
    - R_on < R_off
  states:
    v: {unit: V, start: 0}
    closed: {values: [0, 1]}       # discrete: only events change it
  equations:                       # units are checked
    - i = where(closed == 1, v / R_on, v / R_off * (1 + (v / V_bend)^2))
    - dv/dt = ((v_in - v) / R_s - i) / C_m
  events:                          # the one called spike is a neuron's output
    spike: {when: v >= V_th, while: closed == 0, then: [closed = 1]}
    release: {when: v <= V_hold, while: closed == 1, then: [closed = 0]}
  outputs:                         # what fits, energy, regimes and SPICE look at
    voltage: v
    current: i
    power: v_in * (v_in - v) / R_s
    latched: closed == 1

parameters:
  R_off: 50 kohm
  V_bend: 3 V
  R_on: 1 kohm
  V_th: 2 V
  V_hold: 0.8 V
  C_m: 1 nF
  R_s: 15 kohm
