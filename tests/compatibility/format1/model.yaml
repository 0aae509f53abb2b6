format: 1
doc: An integrator with a refractory time, an adapting threshold and a flag.
input: {i_in: A}
parameters:
  R_d: {unit: ohm, above: 0, doc: leak}
  C_m: {unit: F, at_least: 1e-15, at_most: 1}
  V_th: {unit: V, below: 100}
  V_step: {unit: V, default: 0}
  tau: {unit: s, above: 0, default: 1 ms}
  t_rest: {unit: s, at_least: 0, default: 20 us}
require: [V_th > 0]
states:
  v: {unit: V, start: 0}
  lift: {unit: V}
  resting: {values: [0, 1]}
equations:
  - i = v / R_d
  - dv/dt = where(resting == 1, 0, (i_in - i) / C_m)
  - dlift/dt = -lift / tau
events:
  spike: {when: v > V_th + lift, while: resting == 0, then: [v = 0, lift = lift + V_step, resting = 1]}
  wake: {after: spike, delay: t_rest, then: [resting = 0]}
outputs: {voltage: v, current: i, power: v * i_in}
