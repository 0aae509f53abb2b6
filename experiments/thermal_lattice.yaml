format: 1
kind: simulate
title: Heat carries a wave of spikes across a 3 by 3 lattice
profile: thermal_lattice
duration: 60 us
