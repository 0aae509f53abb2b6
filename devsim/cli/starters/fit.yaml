# Fit one device to several measurements at once. Run it with: devsim run FILE
format: 1
kind: fit
profile: PROFILE    # to start from
data:                             # paths from this file, each with its own bench
  - file: measurement.csv         # 'devsim new measurement' writes a synthetic one
    drive: 6 V
    parameters: {R_s: 15 kohm}    # also G_probe, C_probe and R_sense
  # - file: loops.xlsx
  #   columns: voltage=1,current=2:mA

# hold_out: [{file: other.csv, drive: 8 V, parameters: {R_s: 15 kohm}}]   # predicted, not fitted
# free: [V_th, V_hold, C_m]       # by default, all that the data bears on
# bounds: {C_m: 1pF:1uF}
