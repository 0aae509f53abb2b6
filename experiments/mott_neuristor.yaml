format: 1
kind: simulate
title: A two-channel Mott neuristor fires tonically (unverified values)
profile: mott_neuristor
drive: 70 uA
duration: 1 ms
