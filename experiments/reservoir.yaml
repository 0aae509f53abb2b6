format: 1
title: A reservoir of volatile films tells the order of three pulses
profile:
  name: volatile_film
  model: volatile_conductance
  source: Illustrative values for a film that Joule heating turns partly metallic; not a measured device.
  parameters: {G_off: 10 uS, G_on: 50 uS, P_half: 100 uW, steepness: 2, tau: 1 ms}
  drive_range: [0 V, 3 V]
  input_offset: 1.5 V
  input_scale: 0.5 V
  dt: 0.1 ms
  substeps: 2
spread: {tau: 20 %}
data: temporal_order   # synthetic; chance is 1 in 6
network:
  kind: reservoir      # the input weights stay as they were drawn
  hidden: [128]
  output: i            # each film's current, averaged over time, goes to the read-out
training: {epochs: 8, learning_rate: 0.2, schedule: cosine}
controls: true
check: 100
