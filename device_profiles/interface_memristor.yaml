format: 1
source: >-
  An empirical form, chosen to follow a measured bipolar loop over seven decades of current; it is from no paper. The
  values are illustrative. Its loop is checked against an independent integration.
model:
  name: interface_memristor
  doc: >-
    A rectifying barrier behind its electrodes, whose height follows a state with no threshold. A positive voltage raises
    the state, and with it the conductance; negative a_p and a_n make a device of the other polarity.
  terminals: {voltage: v, current: i}
  parameters:
    I_p: {unit: A, above: 0, doc: "scale of the current at positive voltages, at x = 0"}
    I_n: {unit: A, above: 0, doc: and at negative ones}
    V_p: {unit: V, above: 0, doc: positive voltage that raises the current e times}
    V_n: {unit: V, above: 0, doc: and size of the negative one}
    a_p: {unit: 1, at_least: -15, at_most: 15, doc: e-folds by which the state raises the positive current}
    a_n: {unit: 1, at_least: -15, at_most: 15, doc: and the negative one}
    R_e: {unit: ohm, above: 0, doc: resistance of the electrodes}
    k_p: {unit: 1/s, above: 0, doc: scale of the state's speed at positive voltages}
    k_n: {unit: 1/s, above: 0, doc: and at negative ones}
    U_p: {unit: V, above: 0, doc: positive voltage that raises that speed e times}
    U_n: {unit: V, above: 0, doc: and size of the negative one}
    x_0: {unit: 1, at_least: 0, at_most: 1, doc: state at the start}
  states:
    x: {unit: 1, start: x_0}
  unknowns:
    w: {unit: V, doc: voltage across the barrier alone}
  equations:
    - i = where(v >= 0, I_p * exp(a_p * x) * sinh(w / V_p), I_n * exp(a_n * x) * sinh(w / V_n))
    - 0 = v - w - R_e * i
    # At 30 e-folds the state keeps up with any sweep, and the rate would soon overflow.
    - dx/dt = where(v >= 0, k_p * sinh(min(v / U_p, 30)) * (1 - x), k_n * sinh(max(v / U_n, -30)) * x)
parameters:
  I_p: 10 nA
  I_n: 1 nA
  V_p: 0.1 V
  V_n: 0.15 V
  a_p: 3
  a_n: 3
  R_e: 100 ohm
  k_p: 1e-3 /s
  k_n: 1e-3 /s
  U_p: 0.1 V
  U_n: 0.2 V
  x_0: 0.1
