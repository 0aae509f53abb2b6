format: 1
doc: As switch_lif, but each spike charges a second capacitor, which opens a leak transistor.
input: {i_in: A}
parameters:
  R_h: {unit: ohm, above: 0, doc: device resistance while insulating}
  R_sense: {unit: ohm, at_least: 0, doc: resistor in series with the device}
  C_m: {unit: F, above: 0, doc: parallel capacitor}
  V_th: {unit: V, doc: capacitor voltage at which it fires}
  V_reset: {unit: V, doc: capacitor voltage after a spike}
  t_hold: {unit: s, at_least: 0, default: 0, doc: how long the voltage is held after a spike}
  t_pulse: {unit: s, above: 0, doc: how long a spike turns the PMOS on}
  V_dd: {unit: V, above: 0, doc: supply of the PMOS}
  R_a: {unit: ohm, above: 0, doc: adaptation resistor}
  C_a: {unit: F, above: 0, doc: adaptation capacitor}
  k_n: {unit: A/V^2, above: 0, doc: NMOS transconductance parameter}
  k_p: {unit: A/V^2, above: 0, doc: PMOS transconductance parameter}
  WL_n: {unit: 1, above: 0, doc: NMOS width over length}
  WL_p: {unit: 1, above: 0, doc: PMOS width over length}
  V_tn: {unit: V, doc: NMOS threshold}
  V_tp: {unit: V, doc: PMOS threshold}
require:
  - V_reset < V_th
states:
  v: {unit: V}
  v_a: {unit: V, doc: gate voltage of the leak}
  held: {values: [0, 1]}
  pulse: {values: [0, 1]}
equations:
  - i = v / (R_h + R_sense)
  # A transistor's drain voltage counts only up to its overdrive, where it saturates.
  - over_p = max(pulse * V_dd - V_tp, 0)
  - drain_p = min(V_dd - v_a, over_p)
  - i_adapt = k_p * WL_p * (over_p * drain_p - drain_p^2 / 2)
  - over_n = max(v_a - V_tn, 0)
  - drain_n = min(v, over_n)
  - i_leak = k_n * WL_n * (over_n * drain_n - drain_n^2 / 2)
  - dv_a/dt = (i_adapt - v_a / R_a) / C_a
  - dv/dt = where(held == 1, 0, (max(i_in, 0) - i - i_leak) / C_m)
events:
  spike:
    when: v >= V_th
    while: held == 0
    then: [v = V_reset, held = 1, pulse = 1]
  release: {after: spike, delay: t_hold, then: [held = 0]}
  pulse_end: {after: spike, delay: t_pulse, then: [pulse = 0]}
outputs:
  voltage: v
  current: i
  power: v * max(i_in, 0) + V_dd * i_adapt
