format: 1
source: >-
  Unverified. The wiring follows the idea of Pickett et al. (2013) and Yi et al. (2018), but the channel is from memory and
  the circuit's values are illustrative; they are no author's. Only the solution is checked, against two independent
  integrations.
circuit:
  doc: Two oppositely biased Mott channels act as a membrane's sodium and potassium channels. The output is v(out).
  input: {i_in: A}
  parts:
    stimulus: {current: i_in, between: [a, ground]}
    C_1: {capacitor: 5 nF, between: [a, ground]}
    R_e1: {resistor: 150 ohm, between: [a, channel_1]}
    X1: {device: mott_channel, between: [channel_1, minus]}
    R_sh1: {resistor: 15 kohm, between: [channel_1, minus]}
    E_1: {voltage: 1.4 V, between: [ground, minus]}
    R_2: {resistor: 5 kohm, between: [a, out]}
    C_2: {capacitor: 2 nF, between: [out, ground]}
    R_e2: {resistor: 150 ohm, between: [channel_2, out]}
    X2: {device: mott_channel, between: [plus, channel_2]}
    R_sh2: {resistor: 15 kohm, between: [plus, channel_2]}
    E_2: {voltage: 1.4 V, between: [plus, ground]}
  start: steady
  spike: {node: out, above: 0.6 V}  # X1 can fire without X2
  outputs: {voltage: out}
