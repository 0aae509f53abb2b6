# Where does the device oscillate, and how fast? Run it with: devsim run FILE
format: 1
kind: sweep
profile: PROFILE    # a built-in name, or a path from this file
vary:                             # the drive or any parameter: FROM:TO:COUNT, with :log, or a list
  drive: 1V:15V:100
  R_s: 5kohm:100kohm:60:log
duration: 1 ms                    # of each point: ten periods or more

# samples: 100                    # devices to draw at each point,
# spread: {V_th: 5 %}             # from the profile's spread and this
