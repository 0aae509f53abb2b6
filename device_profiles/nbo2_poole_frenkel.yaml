format: 1
source: >-
  Unverified. The equations are a common form for NbO2, written from memory and compared with no paper; the values are
  illustrative, and no author's. Only their solution is checked, against two independent integrations.
model:
  name: nbo2_poole_frenkel
  doc: >-
    Poole-Frenkel conduction runs away as the film heats itself. The Mott transition is left out, so it does not
    describe NbO2 above about 1000 K.
  terminals: {voltage: v, current: i, temperature: T, heat: q}
  parameters:
    sigma_0: {unit: S/m, above: 0, doc: prefactor of the conductivity}
    area: {unit: m^2, above: 0, doc: cross-section of the conducting path}
    d: {unit: m, above: 0, doc: thickness of the film}
    E_a: {unit: J, at_least: 0, doc: activation energy}
    eps_r: {unit: 1, above: 0, doc: relative permittivity}
    R_th: {unit: K/W, above: 0, doc: thermal resistance to the bath}
    C_th: {unit: J/K, above: 0, doc: heat capacity}
    T_0: {unit: K, above: 0, doc: bath temperature}
    R_e: {unit: ohm, at_least: 0, doc: resistance of the electrodes}
    I_spike: {unit: A, above: 0, default: 0.3 mA, doc: size of the current that counts as a spike}
    k_B: {unit: J/K, above: 0, default: 1.380649e-23, doc: Boltzmann's constant}
    q_e: {unit: C, above: 0, default: 1.602176634e-19, doc: elementary charge}
    eps_0: {unit: F/m, above: 0, default: 8.8541878128e-12, doc: permittivity of the vacuum}
  states:
    T: {unit: K, start: T_0}
  unknowns:
    w: {unit: V, doc: voltage across the film alone}
  equations:
    - T_a = E_a / k_B
    - lowering = (q_e / k_B)^2 * q_e / (pi * eps_0 * eps_r * d)
    # The tiny term keeps the root's slope finite at w = 0.
    - x = sqrt(lowering * abs(w) / T^2 + 1e-24)
    # (1 + (x - 1) e^x) / x^2 + 1/2, and its series where that is 0/0.
    - enhancement = where(x < 0.01, 1 + x / 3 + x^2 / 8 + x^3 / 30, (exp(x) - exprel(x)) / x + 0.5)
    - G = sigma_0 * area / d * exp(-T_a / T) * enhancement
    - i = G * w
    - 0 = v - w - R_e * i
    - dT/dt = (w * i + q - (T - T_0) / R_th) / C_th
  events:
    spike: {crosses: abs(i) > I_spike}
  outputs: {latched: abs(i) > I_spike, resistance: 1 / G + R_e, ambient: T_0}
parameters:
  sigma_0: 3e4 S/m
  area: 2.8e-15 m^2
  d: 20 nm
  E_a: 0.215 eV
  eps_r: 22
  R_th: 1.3e6 K/W
  C_th: 1 fJ/K
  T_0: 300 K
  R_e: 200 ohm
