format: 1
source: >-
  Zhang, Sipling, Qiu, Schuller and Di Ventra (2024), arXiv:2312.12899, with the values of the authors' code; the
  paper's methods were not read. Checked against independent integrations, alone and sharing heat, not against
  measurements.
model:
  name: vo2_film
  doc: Joule heating drives a film through its hysteretic insulator-metal transition. The last reversal is remembered.
  terminals: {voltage: v, current: i, temperature: T, heat: q}
  parameters:
    C_th: {unit: J/K, above: 0, doc: heat capacity}
    S_th: {unit: W/K, above: 0, doc: thermal conductance to the bath}
    T_0: {unit: K, above: 0, doc: bath temperature}
    R_0: {unit: ohm, above: 0, doc: prefactor of the insulating resistance}
    E_a: {unit: delta_K, doc: activation energy over Boltzmann's constant}
    R_m: {unit: ohm, above: 0, doc: metallic resistance}
    w: {unit: delta_K, at_least: 0, doc: width of the hysteresis}
    T_c: {unit: K, above: 0, doc: centre of the transition}
    beta: {unit: 1/K, above: 0, doc: steepness of the transition}
    gamma: {unit: 1, doc: shape of the minor loops}
    T_low: {unit: K, default: 305, doc: the resistance stops changing below this}
    T_high: {unit: K, default: 370, doc: and above this}
    T_band: {unit: delta_K, above: 0, default: 1e-3, doc: how far the temperature must go back to count as a reversal}
    I_spike: {unit: A, above: 0, default: 1.5 mA, doc: size of the current that counts as a spike}
  require:
    - T_low < T_high
  states:
    T: {unit: K, start: T_0}
    d: {values: [1, -1], doc: heating or cooling}
    T_r: {unit: K, start: T_0, doc: temperature of the last reversal}
    T_pr: {unit: delta_K, doc: distance from there to the major branch}
    turning: {values: [0, 1]}
    T_turn: {unit: K, start: T_0, doc: where the temperature last stood still}
  equations:
    - T_film = min(max(T, T_low), T_high)
    - x = (T_film - T_r) / T_pr
    - proximity = (1 - sin(gamma * x)) * (1 + tanh(pi^2 - 2 * pi * x)) / 2
    - below = d * w / 2 + T_c - T_film - where(T_pr == 0, 0, T_pr * proximity)
    - insulating = (1 + tanh(beta * below)) / 2
    - R = R_0 * exp(E_a / T_film) * insulating + R_m
    - i = v / R
    - heating = v * i + q - S_th * (T - T_0)
    - dT/dt = heating / C_th
  events:
    spike: {crosses: abs(i) > I_spike}
    # Without the band, rounding would reverse the direction for ever at a standstill.
    turn: {when: d * heating < 0, while: turning == 0, then: [turning = 1, T_turn = T]}
    resume: {when: d * (T - T_turn) > T_band, while: turning == 1, then: [turning = 0]}
    reversal:
      when: d * (T_turn - T) > T_band
      while: turning == 1
      then:
        - turning = 0
        - d = -d
        - T_r = T_film
        - T_pr = d * w / 2 + T_c - below - T_r
  outputs:
    latched: insulating < 0.5
    resistance: R
    ambient: T_0
parameters:
  C_th: 49.627768 pJ/K
  S_th: 205.58726 uW/K
  T_0: 325 K
  R_0: 5.3588288 mohm
  E_a: 5220.4742 K
  R_m: 1286.3165 ohm
  w: 7.1935706 K
  T_c: 332.80584 K
  beta: 0.25279629
  gamma: 0.95626968
