format: 1
model: switch_lif
source: >-
  Yuan et al., Nat. Commun. 14, 3695 (2023), with the values of the authors' network code (ECG setting); the paper's
  methods were not read. Checked against the closed form. That code holds for one step, as t_hold = dt does.
parameters:
  R_h: 14 kohm
  R_sense: 1.5 kohm
  C_m: 716.8 nF
  V_th: 3.6 V
  V_reset: 1.5 V
dt: 555.6 us
