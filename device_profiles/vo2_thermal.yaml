format: 1
model: thermal_neuristor
source: >-
  Zhang, Sipling, Qiu, Schuller and Di Ventra (2024), arXiv:2312.12899, with the values of the authors' code; the
  paper's methods were not read. Checked against independent integrations, not against measurements.
parameters:
  R_s: 12 kohm
  C_m: 145.34619 pF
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
