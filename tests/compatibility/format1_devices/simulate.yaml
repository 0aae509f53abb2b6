format: 1
kind: simulate
profile: circuit.yaml
drive: 14 V
duration: 6 us
tolerance: 1e-5
