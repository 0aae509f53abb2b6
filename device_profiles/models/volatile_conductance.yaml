format: 1
doc: Joule heating turns part of a film metallic, and the heat leaks away again.
input: {v: V}
parameters:
  G_off: {unit: S, above: 0, doc: conductance at rest}
  G_on: {unit: S, above: 0, doc: conductance when fully metallic}
  P_half: {unit: W, above: 0, doc: steady power that turns half of it}
  steepness: {unit: 1, above: 0, doc: of that turn against the power}
  tau: {unit: s, above: 0, doc: thermal time constant}
require:
  - G_off < G_on
states:
  heat: {unit: 1, doc: temperature rise as a share of that at P_half}
equations:
  - turned = max(heat, 1e-12)^steepness
  - i = v * (G_off + (G_on - G_off) * turned / (1 + turned))
  - dheat/dt = (v * i / P_half - heat) / tau
outputs: {voltage: v, current: i, power: v * i}
