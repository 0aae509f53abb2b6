format: 1
kind: fit
profile: ideal_switch
data: [loops/A_1.csv]
compare: [selector]
