format: 1
source: >-
  Unverified. The equations and the values, which are meant to resemble VO2, were written from memory and compared with
  no paper; they are no author's. Only their solution is checked, against two independent integrations.
model:
  name: mott_channel
  doc: Joule heating grows a metallic core, of radius u r_ch, in an insulating cylinder. It is very stiff.
  terminals: {voltage: v, current: i}
  parameters:
    r_ch: {unit: m, above: 0, doc: radius of the channel}
    L: {unit: m, above: 0, doc: its length}
    rho_ins: {unit: ohm m, above: 0, doc: resistivity of the insulator}
    rho_met: {unit: ohm m, above: 0, doc: and of the metal}
    kappa: {unit: W/(m K), above: 0, doc: thermal conductivity}
    c_p: {unit: J/(m^3 K), above: 0, doc: heat capacity of a unit of volume}
    h_tr: {unit: J/m^3, at_least: 0, doc: latent heat of a unit of volume}
    dT: {unit: delta_K, above: 0, doc: how far the transition lies above the bath}
  require: [rho_met < rho_ins]
  states:
    s: {unit: 1, doc: "-1 / ln u, since u itself falls below 1e-70"}
  equations:
    # Below the guard, u^2 is under 1e-34 and counts for nothing.
    - l = -1 / max(s, 0.025)
    - u = exp(l)
    - core = (rho_ins / rho_met - 1) * u^2
    - R = rho_ins * L / (pi * r_ch^2) / (1 + core)
    - i = v / R
    - H = pi * L * r_ch^2 * (c_p * dT * (1 - u^2 + 2 * u^2 * l) / 2 + 2 * h_tr * u^2 * l^2)
    - ds/dt = (v * i - 2 * pi * L * kappa * dT * s) / H
  events:
    spike: {crosses: core > 1}  # the core has halved the resistance
  outputs: {latched: core > 1}
parameters:
  r_ch: 56 nm
  L: 100 nm
  rho_ins: 1e-2 ohm m
  rho_met: 3e-6 ohm m
  kappa: 3.5 W/(m K)
  c_p: 3.3e6 J/(m^3 K)
  h_tr: 2.35e8 J/m^3
  dT: 43 K
