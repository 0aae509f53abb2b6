# A two-terminal device: change the equations to those of yours. It runs on any bench, and in circuits.
# Check it with:  devsim profiles FILE
# Run it with:    devsim simulate FILE --drive 6V --duration 200us    (or --drive 200uA)
format: 1
source: Say where the equations and values come from.

model:
  doc: A threshold switch whose off-state conducts better at higher voltage.
  terminals: {voltage: v, current: i}    # the voltage across it, and the equation for the current through it
  parameters:                            # units are SI without a prefix; 1 for a plain number
    R_off: {unit: ohm, above: 0, doc: off resistance at low bias}
    V_bend: {unit: V, above: 0, doc: voltage over which the off conductance doubles}
    R_on: {unit: ohm, above: 0, doc: on resistance}
    V_th: {unit: V, doc: it turns on here}
    V_hold: {unit: V, doc: and off here}
  require:
    - 0 < V_hold < V_th
    - R_on < R_off
  states:
    closed: {values: [0, 1]}             # discrete: only events change it
  equations:                             # units are checked
    - i = where(closed == 1, v / R_on, v / R_off * (1 + (v / V_bend)^2))
  events:                                # the one called spike is a neuron's output
    spike: {when: abs(v) >= V_th, while: closed == 0, then: [closed = 1]}
    release: {when: abs(v) <= V_hold, while: closed == 1, then: [closed = 0]}
  outputs:
    latched: closed == 1

parameters:
  R_off: 50 kohm
  V_bend: 3 V
  R_on: 1 kohm
  V_th: 2 V
  V_hold: 0.8 V
  # The bench, which a circuit ignores. There are also R_sense, G_probe and C_probe.
  R_s: 15 kohm                           # series load
  C_m: 1 nF                              # parallel capacitor
