format: 1
kind: sweep
title: Where two coupled switches lock
profile: coupled_pair
vary:
  R_2: 42kohm:52kohm:61    # detuning, against R_1 = 47 kohm
  C_c: 2pF:100pF:50        # coupling
drive: 14 V
duration: 500 us
