format: 1
model: wearing_synapse
source: Illustrative values, not a measured device. A new cell answers pulses as reram_synapse does.
parameters:
  G_min: 1 uS
  G_max: 10 uS
  N: 64
  A_P: 20
  A_D: 10
  V_write: 2 V
  t_write: 100 ns
  endurance: {value: 1e5, spread: 30 %}
  fatigue: 1e-5
