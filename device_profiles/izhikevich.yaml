format: 1
source: >-
  Izhikevich (2003), regular spiking, with the values of the author's figure script (ModelDB 39948); the paper was not
  read. Spike times are checked against two independent integrations. That script's own steps of 0.25 ms give fewer spikes.
model:
  doc: A quadratic neuron with a recovery variable. As in the original, v, u and I are plain numbers, on the scale of mV and ms.
  input: {I: 1}
  parameters:
    a: {unit: 1, above: 0, doc: rate of recovery}
    b: {unit: 1, doc: how far the recovery follows v}
    c: {unit: 1, doc: v after a spike}
    d: {unit: 1, doc: rise of the recovery at a spike}
    v_peak: {unit: 1, default: 30, doc: v that counts as a spike}
    v_start: {unit: 1, default: -70}
    ms: {unit: s, above: 0, default: 1 ms, doc: the unit of time}
    mV: {unit: V, above: 0, default: 1 mV, doc: the unit of v}
  require: [c < v_peak]
  states:
    v: {unit: 1, start: v_start}
    u: {unit: 1, start: b * v_start}
  equations:
    # The floor acts only where v would sink below -280, and a fixed step diverge.
    - dv/dt = (0.04 * v^2 + 5 * v + 140 + max(I - u, -2000)) / ms
    - du/dt = a * (b * v - u) / ms
    # The spike is at v = v_peak, but is stated in a phase, which rises with v and keeps an even pace through the upswing.
    # A surrogate on v itself gives gradients that the upswing multiplies, and the neuron does not train.
    - phase = atan((v + 62.5) / 15) + v / 1000
    - peak_phase = atan((v_peak + 62.5) / 15) + v_peak / 1000
  events:
    spike: {when: phase >= peak_phase, then: [v = c, u = u + d]}
  outputs: {voltage: v * mV}
parameters: {a: 0.02, b: 0.2, c: -65, d: 8}
dt: 1 ms
integrator: euler
substeps: 10
input_scale: 150
