format: 1
source: >-
  Brette and Gerstner (2005), regular spiking, with the values of the Brian project's example; the paper was not read.
  Spike times are checked against two independent integrations.
model:
  doc: The adaptive exponential integrate-and-fire neuron.
  input: {I: A}
  parameters:
    C: {unit: F, above: 0, doc: membrane capacitance}
    g_L: {unit: S, above: 0, doc: leak conductance}
    E_L: {unit: V, doc: resting potential}
    V_T: {unit: V, doc: where the exponential takes over}
    Delta_T: {unit: V, above: 0, doc: its sharpness}
    a: {unit: S, doc: adaptation below the threshold}
    tau_w: {unit: s, above: 0, doc: time constant of the adaptation}
    b: {unit: A, doc: adaptation that each spike adds}
    V_r: {unit: V, doc: potential after a spike}
    V_cut: {unit: V, doc: potential that counts as a spike}
  require: [V_r < V_cut]
  states:
    v: {unit: V, start: E_L}
    w: {unit: A}
  equations:
    # The cap acts only past the spike, where a fixed step would overflow.
    - upswing = g_L * Delta_T * exp((min(v, V_cut) - V_T) / Delta_T)
    - dv/dt = (g_L * (E_L - v) + upswing - w + I) / C
    - dw/dt = (a * (v - E_L) - w) / tau_w
  events:
    spike: {when: v >= V_cut, then: [v = V_r, w = w + b]}
  outputs: {voltage: v}
parameters:
  C: 281 pF
  g_L: 30 nS
  E_L: -70.6 mV
  V_T: -50.4 mV
  Delta_T: 2 mV
  a: 4 nS
  tau_w: 144 ms
  b: 80.5 pA
  V_r: -70.6 mV
  V_cut: -40.4 mV
dt: 2 ms
substeps: 8
input_scale: 10 nA
