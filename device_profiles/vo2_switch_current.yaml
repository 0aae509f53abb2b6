format: 1
model: threshold_switch_current
source: >-
  A VO2 device fitted while oscillating, from Table I of Debets et al., IEEE JETCAS 16(2), 2026, taken second-hand from
  a third party's notes. Checked against the closed form, not against measurements.
parameters:
  R_off: 13.5 kohm
  R_on: 2.8 kohm
  V_th: 1.2 V
  V_hold: 0.4 V
  C_m: 1 nF
