format: 1
kind: sweep
title: Where a VO2 switch oscillates
profile: vo2_switch
vary:
  drive: 2V:12V:150
  R_s: 10kohm:100kohm:100:log
duration: 2 ms
