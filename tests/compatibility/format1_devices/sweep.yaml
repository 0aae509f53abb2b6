format: 1
kind: sweep
profile: circuit.yaml
vary: {R_2: "45kohm:49kohm:3", C_c: "20pF:100pF:2"}
drive: 14 V
duration: 200 us
table: csv
