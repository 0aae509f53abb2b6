# No device: it uses every function, a state-dependent leak, an edge and branches that are undefined when untaken.
format: 1
model:
  input: {x: 1}
  parameters:
    tau: {unit: s, above: 0, default: 4 ms}
    level: {unit: 1, default: 0.6}
    power: {unit: 1, above: 0, default: 1.3}
  states:
    u: {unit: 1}
    w: {unit: 1, start: level / 3}
    peak: {unit: 1}
  equations:
    - root = where(u > 0.1, sqrt(u) + log(u), 0)
    - du/dt = (x - u * exp(w) + 0.1 * root + 0.1 * sin(w) * cos(u)) / tau
    - dw/dt = (atanh(0.5 * tanh(u)) - w + 0.1 * atan(peak) + 0.1 * (1 + abs(u))^power / (2 + w^2)) / tau
  events:
    spike: {crosses: u > level, then: [peak = sqrt(u - level + 0.1)]}
    floor: {when: u < -0.2 and not w > 5, then: [u = -0.1]}
dt: 1 ms
input_scale: 1
