format: 1
kind: unsupervised
title: Digits without labels, by STDP
profile: vo2_bench
data: digits
network: {neurons: 100, steps: 128}
stdp: {potentiation: 0.1 %, depression: 0.05 %}   # of the weights' root mean square, for each pair of spikes
training: {epochs: 12, winners: 2.5}
seeds: [0, 1, 2]
