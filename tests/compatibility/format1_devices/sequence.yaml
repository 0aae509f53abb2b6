format: 1
profile: vo2_bench
parameters: {dt: 0.8 us, substeps: 3, input_scale: 3 V}
data: {name: digits, limit: 100, time_axis: 1}
network: {kind: recurrent, hidden: [6], learn: [C_m], readout: last, reset_grad: detach}
training: {epochs: 1}
controls: true
seeds: [0]
check: 2
