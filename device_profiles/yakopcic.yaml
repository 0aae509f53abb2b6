format: 1
source: >-
  Yakopcic's own SPICE subcircuit (2011), as kept in a third party's collection; the paper was not read. Checked against
  two independent integrations, not against measurements.
model:
  name: yakopcic
  doc: A memristor whose state moves only past two thresholds. With eta = 1, a positive voltage raises its conductance.
  terminals: {voltage: v, current: i}
  parameters:
    a1: {unit: A, above: 0, doc: scale of the current at positive voltages}
    a2: {unit: A, above: 0, doc: and at negative ones}
    b: {unit: 1/V, above: 0, doc: curvature of the current}
    V_p: {unit: V, at_least: 0, doc: positive threshold}
    V_n: {unit: V, at_least: 0, doc: size of the negative threshold}
    A_p: {unit: 1/s, at_least: 0, doc: speed past the positive threshold}
    A_n: {unit: 1/s, at_least: 0, doc: and past the negative one}
    x_p: {unit: 1, at_least: 0, below: 1, doc: a rising state slows above this}
    x_n: {unit: 1, at_least: 0, below: 1, doc: a falling state slows below 1 - x_n}
    alpha_p: {unit: 1, at_least: 0, doc: how sharply a rising state slows}
    alpha_n: {unit: 1, at_least: 0, doc: and a falling one}
    x_0: {unit: 1, at_least: 0, at_most: 1, doc: state at the start}
    eta: {unit: 1, default: 1, doc: "polarity, 1 or -1"}
    volt: {unit: V, above: 0, default: 1, doc: the exponentials' unit of voltage}
  require: [abs(eta) == 1]
  states:
    x: {unit: 1, start: x_0}
  equations:
    - i = where(v >= 0, a1, a2) * x * sinh(b * v)
    - forward = A_p * (exp(v / volt) - exp(V_p / volt))
    - backward = -A_n * (exp(-v / volt) - exp(V_n / volt))
    - g = where(v > V_p, forward, where(v < -V_n, backward, 0))
    - rising = where(x >= x_p, exp(-alpha_p * (x - x_p)) * (1 - x) / (1 - x_p), 1)
    - falling = where(x <= 1 - x_n, exp(alpha_n * (x + x_n - 1)) * x / (1 - x_n), 1)
    - dx/dt = eta * g * where(eta * v >= 0, rising, falling)
parameters:
  a1: 0.17 A
  a2: 0.17 A
  b: 0.05 /V
  V_p: 0.16 V
  V_n: 0.15 V
  A_p: 4000 /s
  A_n: 4000 /s
  x_p: 0.3
  x_n: 0.5
  alpha_p: 1
  alpha_n: 5
  x_0: 0.11
