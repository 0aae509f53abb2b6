format: 1
kind: fit
profile: ideal_switch
data: [loops]
each: true
group: (\w)_
