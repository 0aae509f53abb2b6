format: 1
source: >-
  Hodgkin and Huxley (1952), taken second-hand from NEURON's standard version, with rest at -65 mV. Spike times are
  checked against two independent integrations.
model:
  doc: The squid axon's membrane, for each unit of area. 0.1 A/m^2 is 10 uA/cm^2.
  input: {J: A/m^2}
  parameters:
    C: {unit: F/m^2, above: 0, doc: membrane capacitance}
    g_Na: {unit: S/m^2, at_least: 0, doc: full sodium conductance}
    g_K: {unit: S/m^2, at_least: 0, doc: full potassium conductance}
    g_L: {unit: S/m^2, at_least: 0, doc: leak conductance}
    E_Na: {unit: V, doc: sodium reversal potential}
    E_K: {unit: V, doc: potassium reversal potential}
    E_L: {unit: V, doc: reversal potential of the leak}
    T: {unit: K, above: 0, doc: temperature}
    T_ref: {unit: K, default: 279.45, doc: temperature at which the rates were measured}
    T_triple: {unit: delta_K, above: 0, default: 10, doc: warming that triples the rates}
    V_spike: {unit: V, default: 0, doc: potential that counts as a spike}
    ms: {unit: s, above: 0, default: 1 ms, doc: the rates' unit of time}
    mV: {unit: V, above: 0, default: 1 mV, doc: the rates' unit of potential}
  states:  # the gates start at their steady values
    v: {unit: V, start: -65 * mV}
    m: {unit: 1, start: 1 / (1 + 4 * exprel(2.5))}
    h: {unit: 1, start: 0.07 / (0.07 + sigmoid(-3))}
    n: {unit: 1, start: 1 / (1 + 1.25 * exprel(1))}
  equations:
    - u = max(v / mV, -200)  # the gates are fully open or shut by then, and their rates would overflow
    - pace = 3^((T - T_ref) / T_triple) / ms
    - dv/dt = (J - g_Na * m^3 * h * (v - E_Na) - g_K * n^4 * (v - E_K) - g_L * (v - E_L)) / C
    - dm/dt = pace * ((1 - m) / exprel(-(u + 40) / 10) - m * 4 * exp(-(u + 65) / 18))
    - dh/dt = pace * ((1 - h) * 0.07 * exp(-(u + 65) / 20) - h * sigmoid((u + 35) / 10))
    - dn/dt = pace * ((1 - n) * 0.1 / exprel(-(u + 55) / 10) - n * 0.125 * exp(-(u + 65) / 80))
  events:
    spike: {crosses: v > V_spike}
  outputs: {voltage: v}
parameters:
  C: 0.01 F/m^2
  g_Na: 1200 S/m^2
  g_K: 360 S/m^2
  g_L: 3 S/m^2
  E_Na: 50 mV
  E_K: -77 mV
  E_L: -54.3 mV
  T: 279.45 K
dt: 2 ms
substeps: 96
input_scale: 0.6 A/m^2
