format: 1
source: >-
  An empirical form, chosen to follow measured I-V loops of VO2 films; it is from no paper. The values are illustrative.
  Its loop is checked against the closed form, and its oscillation against an independent integration.
model:
  name: heated_film
  doc: >-
    A film that its own current heats through a hysteretic insulator-metal transition. Power stands for temperature,
    since an I-V loop does not tell the thermal resistance. The jump is thermal runaway, so no parameter is the threshold.
  terminals: {voltage: v, current: i}
  parameters:
    R_0: {unit: ohm, above: 0, doc: resistance of the cold insulator}
    R_on: {unit: ohm, above: 0, doc: resistance of the metal}
    P_0: {unit: W, above: 0, doc: power that makes the insulator conduct e times better}
    P_up: {unit: W, above: 0, doc: power that turns half of the film metallic on heating}
    P_down: {unit: W, above: 0, doc: and that keeps half of it metallic on cooling}
    P_bath: {unit: W, above: 0, doc: "the bath's own warmth, as a power; it leaves some metal after cooling"}
    n_up: {unit: 1, at_least: 0.5, at_most: 30, doc: steepness of the transition on heating}
    n_down: {unit: 1, at_least: 0.5, at_most: 30, doc: and on cooling}
    tau: {unit: s, above: 0, doc: thermal time constant}
    lag: {unit: 1, above: 0, default: 0.1, doc: "time that the transition takes, as a share of tau"}
    warming: {unit: 1, above: 0, default: 2, doc: the insulator's conductance rises by at most this many e-folds}
  require: [R_on < R_0]
  states:
    P: {unit: W, doc: "the power that would hold the film at its present temperature"}
    x: {unit: 1, start: sigmoid(n_up * log(P_bath / P_up)), detached: true, doc: metallic share of the film}
  equations:
    - G = (1 - x) * exp(min(P / P_0, warming)) / R_0 + x / R_on
    - i = G * v
    - heated = sigmoid(n_up * log((P + P_bath) / P_up))
    - cooled = sigmoid(n_down * log((P + P_bath) / P_down))
    - dP/dt = (v * i - P) / tau
    - target = min(max(x, heated), cooled)  # between the two branches, x stays where it is
    # The last thousandth of the way is slower, or rounding would decide whether x rests on a branch.
    - pace = abs(target - x) / (abs(target - x) + 1e-3)
    - aim = max(x + pace * (target - x), -1)  # the floor never acts, but lets a fixed step take the decay of x exactly
    - dx/dt = (aim - x) / (lag * tau)
    - midway = sqrt(R_on / R_0)  # the share that puts the resistance about halfway, on a logarithmic scale
  events:
    spike: {crosses: P > P_up * midway^(1 / n_up)}  # about where heating takes x past it
  outputs: {latched: x > midway}
parameters:
  R_0: 10 kohm
  R_on: 200 ohm
  P_0: 2 mW
  P_up: 2 mW
  P_down: 1 mW
  P_bath: 50 uW
  n_up: 4
  n_down: 4
  tau: 100 ns
