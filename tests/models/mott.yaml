# A Mott channel after Pickett and Williams (2012). The values are unverified: it is here because it is very stiff.
format: 1
model:
  input: {v_in: V}
  parameters:
    r_ch: {unit: m, default: 36 nm}
    L: {unit: m, default: 50 nm}
    rho_ins: {unit: ohm m, default: 1e-2}
    rho_met: {unit: ohm m, default: 3e-6}
    kappa: {unit: W/(m K), default: 3.5}
    c_p: {unit: J/(m^3 K), default: 3.3e6}
    h_tr: {unit: J/m^3, default: 2.35e8}
    dT: {unit: delta_K, default: 43}
    R_s: {unit: ohm, default: 5k}
    C_m: {unit: F, default: 1p}
  states:
    v: {unit: V}
    ln_u: {unit: 1, start: log(1e-3)}
  equations:
    - u = exp(ln_u)
    - R = rho_ins * L / (pi * r_ch^2) / (1 + (rho_ins / rho_met - 1) * u^2)
    - u_times_H = pi * L * r_ch^2 * (c_p * dT * (1 - u^2 + 2 * u^2 * ln_u) / (2 * ln_u^2) + 2 * h_tr * u^2)
    - dln_u/dt = (v^2 / R + 2 * pi * L * kappa * dT / ln_u) / u_times_H
    - dv/dt = ((v_in - v) / R_s - v / R) / C_m
  outputs: {voltage: v}
