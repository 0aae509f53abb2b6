format: 1
kind: fit
profile: vo2_switch
data: [{file: frequencies.csv, measurement: frequency}]
free: [C_m]
bounds: {C_m: "1pF:1uF"}
