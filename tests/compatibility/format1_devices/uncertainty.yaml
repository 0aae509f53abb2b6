format: 1
kind: sweep
profile: runs/fit/profile.yaml
parameters: {R_s: 20 kohm, C_m: 1 nF}
vary: {drive: "4V:8V:3"}
duration: 200 us
samples: 8
uncertainty: true
table: csv
