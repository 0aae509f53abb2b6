format: 1
source: >-
  An empirical form, chosen among several to follow measured oscillations of a VO2 device at 50 to 60 MHz; it is from no
  paper. The values are illustrative. Its oscillation is checked against an independent integration and its linearisation.
model:
  name: lagged_switch
  doc: >-
    A smooth switch that answers late: the voltage heats the insulator, and the metallic share follows the heat. It has no
    hysteresis at rest, and oscillates by its two delays, with swings that shrink as the current rises.
  terminals: {voltage: v, current: i}
  parameters:
    R_off: {unit: ohm, above: 0, doc: resistance of the insulator}
    R_on: {unit: ohm, above: 0, doc: resistance of the metal}
    V_c: {unit: V, above: 0, doc: size of the steady voltage that turns half of it metallic}
    n: {unit: 1, at_least: 1, at_most: 200, doc: steepness of the transition against the heat}
    tau_heat: {unit: s, above: 0, doc: thermal time constant}
    tau_switch: {unit: s, above: 0, doc: time constant of the transition}
  require: [R_on < R_off]
  states:
    heat: {unit: 1, doc: rise in temperature as a share of that at V_c}
    x: {unit: 1, doc: metallic share}
  equations:
    - i = v * ((1 - x) / R_off + x / R_on)
    - dheat/dt = ((v / V_c)^2 - heat) / tau_heat
    - dx/dt = (sigmoid(n * (heat - 1)) - x) / tau_switch
  events:
    spike: {crosses: heat > 1}
  outputs: {latched: heat > 1}
parameters:
  R_off: 20 kohm
  R_on: 500 ohm
  V_c: 1 V
  n: 30
  tau_heat: 100 ns
  tau_switch: 300 ns
