format: 1
kind: simulate
profile: vo2_switch
drive: 5 V
duration: 60 us
noise: 1 mV
noise_interval: 10 us
seed: 1
tolerance: 1e-6
