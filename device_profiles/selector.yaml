format: 1
source: >-
  An empirical form, chosen to follow measured I-V loops of NbO2 selectors; it is from no paper. The values are
  illustrative. Its curve is checked against the closed form, and its oscillation against an independent integration.
model:
  name: selector
  doc: >-
    A volatile threshold switch with a nonlinear off-branch. Under a current, its voltage falls from the threshold to
    the hold as the channel forms. With a hold at or above the threshold, it turns on without hysteresis.
  terminals: {voltage: v, current: i}
  parameters:
    I_0: {unit: A, above: 0, doc: scale of the current while off}
    V_0: {unit: V, above: 0, doc: voltage that raises that current e times}
    warming: {unit: 1, at_least: 0, at_most: 3, doc: e-folds that self-heating adds to it at the threshold}
    V_th: {unit: V, above: 0, doc: size of the voltage at which it turns on}
    V_hold: {unit: V, above: 0, doc: size of the voltage at which it turns off}
    I_hold: {unit: A, above: 0, doc: current in the channel at the hold}
    R_on: {unit: ohm, above: 0, doc: slope of the on-branch}
    tau: {unit: s, above: 0, doc: time that the channel takes to form and to fade}
    overdrive: {unit: 1, above: 0, default: 0.05, doc: "excess voltage that switches at full speed, as a share of V_th"}
  states:
    x: {unit: 1, detached: true, doc: how far the channel has formed}
  equations:
    # Past the threshold, the current beside the channel grows only in proportion.
    - reach = max(abs(v) / V_th, 1)
    - cold = I_0 * sinh(v / reach / V_0)
    - power = v / reach * cold / (V_th * I_0 * sinh(V_th / V_0))  # as a share of that at the threshold
    - leak = reach * cold * exp(warming * power^3)
    - sustaining = V_th + (V_hold - V_th) * x  # the voltage at which the channel neither grows nor fades
    - knee = max(sustaining - R_on * I_hold, 0)
    - i = leak + x * (v - clip(v, -knee, knee)) / R_on
    - dx/dt = (clip(x + (abs(v) - sustaining) / (overdrive * V_th), 0, 1) - x) / tau
  events:
    spike: {crosses: abs(v) > V_th}
  outputs: {latched: x > 0.5}
parameters:
  I_0: 2 uA
  V_0: 0.7 V
  warming: 0.5
  V_th: 2 V
  V_hold: 1.5 V
  I_hold: 200 uA
  R_on: 100 ohm
  tau: 10 ns
