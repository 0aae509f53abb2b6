format: 1
profile: vo2_bench
synapses: {profile: reram_wearing, update: pulses}
data: {name: digits, limit: 100}
tasks: {kind: permuted, count: 2}
network: {hidden: [4], steps: 4}
training: {epochs: 1, learning_rate: 1e-2}
methods:
  metaplasticity: {strength: 0.7}
seeds: [0]
check: 2
