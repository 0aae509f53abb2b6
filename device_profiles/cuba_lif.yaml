format: 1
source: >-
  The textbook neuron, not a device, with the equations of NIR's definition. The values are illustrative. Spike times are
  checked against the closed form.
model:
  name: cuba_lif
  doc: >-
    The current-based leaky integrate-and-fire neuron, whose input passes through a synaptic current.
    A brief input of charge w * tau_syn adds w to that current.
  input: {I_in: A}
  parameters:
    tau_mem: {unit: s, above: 0, doc: time constant of the membrane}
    tau_syn: {unit: s, above: 0, doc: and of the synaptic current}
    R: {unit: ohm, above: 0, doc: membrane resistance}
    v_leak: {unit: V, doc: resting potential}
    v_th: {unit: V, doc: threshold}
    v_reset: {unit: V, doc: potential after a spike}
    t_ref: {unit: s, at_least: 0, default: 0, doc: how long it is held there}
    I_dc: {unit: A, default: 0, doc: constant current straight into the membrane}
  require: [v_reset < v_th]
  states:
    I: {unit: A}
    v: {unit: V, start: v_leak}
    held: {values: [0, 1]}
  equations:
    - dI/dt = (I_in - I) / tau_syn
    - dv/dt = where(held == 1, 0, (v_leak - v + R * (I + I_dc)) / tau_mem)
  events:
    spike: {when: v >= v_th, while: held == 0, then: [v = v_reset, held = 1]}
    release: {after: spike, delay: t_ref, then: [held = 0]}
  outputs: {voltage: v}
parameters:
  tau_mem: 20 ms
  tau_syn: 5 ms
  R: 100 Mohm
  v_leak: -60 mV
  v_th: -50 mV
  v_reset: -60 mV
dt: 2 ms
substeps: 4
input_scale: 1 nA
