format: 1
name: ideal_switch_fit
parameters:
  R_off:
    value: 95027.46649067286
    spread: 0.0747
  R_on: 1000.5978929383526
  V_th:
    value: 2.0875
    spread: 0.0527
  V_hold: 1.05
integrator: exponential
substeps: 1
threshold_noise: 0.0301
reset: hard
source: The mean of 8 fits, each to one file.
covariance:
  matrix:
    R_off:
    - 33212581.97166901
    - 365.96151671392715
    - 469.74282388256
    - 0.0
    R_on:
    - 365.96151671392715
    - 1.2492271974870979
    - 0.04520736081185282
    - 0.0
    V_th:
    - 469.74282388256
    - 0.04520736081185282
    - 0.009200248582802708
    - 0.0
    V_hold:
    - 0.0
    - 0.0
    - 0.0
    - 0.00027490017515154405
correlations:
  R_off:
    V_th: 0.84978
provenance:
  verdict: good
  fits: 8
  devices: 4
  devsim: 0.1.0
  parameters:
    R_off: fitted
    R_on: fitted
    V_th: fitted
    V_hold: fitted
  cycle_spread:
    R_off: 0.0033
    V_th: 0.0259
model:
  format: 1
  name: ideal_switch
  doc: A volatile switch between two resistances, which takes no time and is the same for both polarities.
  terminals:
    voltage: v
    current: i
  parameters:
    R_off:
      unit: ohm
      above: '0'
      doc: resistance while insulating
    R_on:
      unit: ohm
      above: '0'
      doc: resistance while metallic
    V_th:
      unit: V
      above: '0'
      doc: size of the voltage at which it turns on
    V_hold:
      unit: V
      above: '0'
      doc: size of the voltage at which it turns off
  require:
  - V_hold < V_th
  - R_on < R_off
  states:
    closed:
      values:
      - '0'
      - '1'
  equations:
  - i = where(closed == 1, v / R_on, v / R_off)
  events:
    spike:
      when: abs(v) >= V_th
      while: closed == 0
      then:
      - closed = 1
    release:
      when: abs(v) <= V_hold
      while: closed == 1
      then:
      - closed = 0
  outputs:
    latched: closed == 1
