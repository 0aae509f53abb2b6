format: 1
doc: The cell of exponential_synapse, whose pulses cost energy, shrink as it wears, and end at its endurance.
input: {pulse: V}
parameters:
  G_min: {unit: S, at_least: 0, role: lowest_conductance, doc: lowest conductance}
  G_max: {unit: S, above: 0, role: highest_conductance, doc: highest conductance}
  N: {unit: 1, at_least: 1, role: pulse_count, doc: pulses from end to end of a new cell}
  A_P: {unit: 1, above: 0, doc: pulses over which potentiation saturates; far above N it is linear}
  A_D: {unit: 1, above: 0, doc: the same for depression}
  V_write: {unit: V, above: 0, role: write_voltage, doc: height of a pulse}
  t_write: {unit: s, above: 0, role: write_time, doc: length of a pulse}
  endurance: {unit: 1, at_least: 0, default: 0, role: endurance, doc: pulses after which a cell fails; 0 for never}
  fatigue: {unit: 1, at_least: 0, below: 1, default: 0, doc: share by which each pulse shrinks all later steps}
  levels: {unit: 1, at_least: 0, default: 0, role: levels, doc: conductances that a cell can hold; 0 for any}
  program_noise: {unit: 1, at_least: 0, default: 0, role: program_noise, doc: error left by programming as a share of the range}
  write_noise: {unit: 1, at_least: 0, default: 0, role: write_noise, doc: scatter of each pulse's step as a share of it}
  read_noise: {unit: 1, at_least: 0, default: 0, role: read_noise, doc: scatter of each reading as a share of it}
  stuck_low: {unit: 1, at_least: 0, at_most: 1, default: 0, role: stuck_low, doc: share of cells stuck at G_min}
  stuck_high: {unit: 1, at_least: 0, at_most: 1, default: 0, role: stuck_high, doc: share of cells stuck at G_max}
  V_read: {unit: V, above: 0, default: 0.2, role: read_voltage, doc: voltage that stands for an input of 1}
  t_read: {unit: s, above: 0, default: 100 ns, role: read_time, doc: length of a reading}
require:
  - G_min < G_max
  - stuck_low + stuck_high <= 1
states:
  G: {unit: S, start: G_min}
  wear: {unit: 1, start: 0, doc: share of a new cell's step that is lost}
equations:
  - G_hi = G_min + (G_max - G_min) / (1 - exp(-N / A_P))
  - G_lo = G_max - (G_max - G_min) / (1 - exp(-N / A_D))
events:
  potentiate:
    crosses: pulse > 0
    then:
      - G = min(G + (1 - wear) * (1 - exp(-1 / A_P)) * (G_hi - G), G_max)
      - wear = wear + fatigue * (1 - wear)
  depress:
    crosses: pulse < 0
    then:
      - G = max(G - (1 - wear) * (1 - exp(-1 / A_D)) * (G - G_lo), G_min)
      - wear = wear + fatigue * (1 - wear)
outputs:
  conductance: G
