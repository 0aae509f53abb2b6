format: 1
name: ideal_switch_fit
parameters:
  R_off: 98749.03329095348
  R_on: 998.5470818502032
  V_th: 2.05
  V_hold: 1.05
integrator: exponential
substeps: 1
reset: hard
source: Fitted to A_1.csv. The fit is good.
covariance:
  matrix:
    R_off:
    - 2.892781940667305e-06
    - 0.0
    - 0.0
    - 0.0
    R_on:
    - 0.0
    - 2.513034538861203e-06
    - 0.0
    - 0.0
    V_th:
    - 0.0
    - 0.0
    - 0.0001982946493489333
    - 0.0
    V_hold:
    - 0.0
    - 0.0
    - 0.0
    - 0.0007558578357270501
  logarithmic:
  - R_off
  - R_on
  - V_th
  - V_hold
provenance:
  verdict: good
  causes: []
  bench:
  - name: A_1.csv
    kind: iv
  proposed_bench:
    R_s: 3300.0
    C_m: 1.0e-09
  devsim: 0.1.0
  files:
    A_1.csv: 59d8f14343676f95c445fcd899295cea28427e232a3e0fa88c3f669c76725c27
  parameters:
    R_off: fitted
    R_on: fitted
    V_th: fitted
    V_hold: fitted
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
