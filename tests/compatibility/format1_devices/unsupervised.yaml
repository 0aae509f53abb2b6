format: 1
kind: unsupervised
profile: vo2_bench
data: {name: digits, limit: 100}
network: {neurons: 6, steps: 32}
training: {epochs: 1}
seeds: [0]
check: 2
