format: 1
profile: ideal_lif
data: {name: digits, limit: 100}
network: {hidden: [4], steps: 4}
training: {epochs: 1}
methods: [none]
vary: {spread: [0 %, 10 %]}
check: 0
