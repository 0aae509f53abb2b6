format: 1
model: switch_alif
source: >-
  Yuan et al., Nat. Commun. 14, 3695 (2023), with the values of the authors' network code (ECG setting); the paper's
  methods were not read. Checked against that code's spike train, step for step, not against measurements.
parameters:
  R_h: 14 kohm
  R_sense: 1.5 kohm
  C_m: 716.8 nF
  V_th: 3.6 V
  V_reset: 1.5 V
  t_hold: 555.6 us
  t_pulse: 555.6 us
  V_dd: 5 V
  R_a: 100 kohm
  C_a: 5.556 uF
  k_n: 29 uA/V^2
  k_p: 18 uA/V^2
  WL_n: 16
  WL_p: 8
  V_tn: 0.745 V
  V_tp: 0.973 V
dt: 555.6 us
