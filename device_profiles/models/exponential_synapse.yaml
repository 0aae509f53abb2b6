format: 1
doc: A memristive cell. Each pulse moves its conductance a fixed share of the way to a level beyond its range.
input: {pulse: V}
parameters:
  G_min: {unit: S, at_least: 0, doc: lowest conductance}
  G_max: {unit: S, above: 0, doc: highest conductance}
  N: {unit: 1, at_least: 1, doc: pulses from end to end}
  A_P: {unit: 1, above: 0, doc: pulses over which potentiation saturates; far above N it is linear}
  A_D: {unit: 1, above: 0, doc: the same for depression}
  levels: {unit: 1, at_least: 0, default: 0, doc: conductances that can be programmed; 0 for any}
  program_noise: {unit: 1, at_least: 0, default: 0, doc: error left by programming as a share of the range}
  write_noise: {unit: 1, at_least: 0, default: 0, doc: scatter of each pulse's step as a share of it}
  read_noise: {unit: 1, at_least: 0, default: 0, doc: scatter of each reading as a share of it}
  stuck_low: {unit: 1, at_least: 0, at_most: 1, default: 0, doc: share of cells stuck at G_min}
  stuck_high: {unit: 1, at_least: 0, at_most: 1, default: 0, doc: share of cells stuck at G_max}
  nu: {unit: 1, at_least: 0, default: 0, doc: exponent of the drift}
  t_0: {unit: s, above: 0, default: 20, doc: age at which drift begins}
  age: {unit: s, at_least: 0, default: 0, doc: time since programming}
  V_read: {unit: V, above: 0, default: 0.2, doc: voltage that stands for an input of 1}
  t_read: {unit: s, above: 0, default: 100 ns, doc: length of a reading}
require:
  - G_min < G_max
  - stuck_low + stuck_high <= 1
states:
  G: {unit: S, start: G_min}
equations:
  - G_hi = G_min + (G_max - G_min) / (1 - exp(-N / A_P))
  - G_lo = G_max - (G_max - G_min) / (1 - exp(-N / A_D))
events:
  potentiate:
    crosses: pulse > 0
    then:
      - G = min(G + (1 - exp(-1 / A_P)) * (G_hi - G), G_max)
  depress:
    crosses: pulse < 0
    then:
      - G = max(G - (1 - exp(-1 / A_D)) * (G - G_lo), G_min)
outputs:
  conductance: G * (max(age, t_0) / t_0)^(-nu)
