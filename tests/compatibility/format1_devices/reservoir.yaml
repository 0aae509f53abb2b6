format: 1
profile:
  model: volatile_conductance
  parameters: {G_off: 10 uS, G_on: 50 uS, P_half: 100 uW, steepness: 2, tau: 1 ms}
  drive_range: [0 V, 3 V]
  input_offset: 1.5 V
  input_scale: 0.5 V
  dt: 0.1 ms
data: {name: digits, limit: 100, time_axis: 1}
network: {kind: reservoir, hidden: [4], output: i}
training: {epochs: 1}
seeds: [0]
check: 2
