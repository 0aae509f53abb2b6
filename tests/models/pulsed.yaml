# The adaptive VO2 neuron of Yuan et al., Nat. Commun. 14, 3695 (2023).
format: 1
model:
  input: {i_in: A}
  parameters:
    R: {unit: ohm, above: 0, default: 15.5k}
    C_m: {unit: F, above: 0, default: 716.8n}
    V_th: {unit: V, default: 3.6}
    V_reset: {unit: V, default: 1.5}
    V_dd: {unit: V, default: 5}
    R_a: {unit: ohm, above: 0, default: 100k}
    C_a: {unit: F, above: 0, default: 5.556u}
    K_n: {unit: A/V^2, default: 464u}
    K_p: {unit: A/V^2, default: 144u}
    V_tn: {unit: V, default: 0.745}
    V_tp: {unit: V, default: 0.973}
    t_pulse: {unit: s, default: 555.6 us}
  states:
    v: {unit: V}
    v_a: {unit: V}
    pulse: {values: [0, 1]}
  equations:
    - over_p = max(pulse * V_dd - V_tp, 0)
    - drain_p = min(V_dd - v_a, over_p)
    - over_n = max(v_a - V_tn, 0)
    - drain_n = min(v, over_n)
    - i_leak = K_n * (over_n * drain_n - drain_n^2 / 2)
    - dv_a/dt = (K_p * (over_p * drain_p - drain_p^2 / 2) - v_a / R_a) / C_a
    - dv/dt = where(pulse == 1, 0, (max(i_in, 0) - v / R - i_leak) / C_m)
  events:
    spike: {when: v >= V_th, while: pulse == 0, then: [v = V_reset, pulse = 1]}
    pulse_end: {after: spike, delay: t_pulse, then: [pulse = 0]}
dt: 555.6 us
input_scale: 1 mA
