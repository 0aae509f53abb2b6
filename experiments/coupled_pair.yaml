format: 1
kind: simulate
title: Two switches lock in anti-phase
profile: coupled_pair
drive: 14 V
duration: 120 us
