format: 1
model: exponential_synapse
source: >-
  Illustrative values, not a measured device. The pulse response and the drift have the forms in the documentation of
  IBM's aihwkit. Checked against their closed forms.
parameters:
  G_min: 1 uS
  G_max: 10 uS
  N: 64
  A_P: 20
  A_D: 10
