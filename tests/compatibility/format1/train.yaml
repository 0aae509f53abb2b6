format: 1
title: Two tasks
profile: vo2_rc
parameters: {C_m: 2 uF}
spread: 5 %
synapses: {profile: reram_synapse, levels: 16}
data: {name: digits, limit: 100}
tasks: {kind: split, count: 2, setting: task}
network: {hidden: [4], steps: 4, learn: [V_th], surrogate: {name: atan, alpha: 3}}
training: {epochs: 2, batch_size: 32}
methods:
  ewc: {strength: 100, samples: 16}
seeds: [0]
check: 4
