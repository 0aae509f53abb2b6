# Can a network of this device learn one task after another? Run it with: devsim run FILE
format: 1
title: Three permuted-digit tasks
profile: PROFILE    # a built-in name, or a path from this file

# parameters: {threshold_noise: 1 %}   # changes to the profile
# spread: 5 %                          # from neuron to neuron; or for some parameters, as in {V_th: 5 %}
# synapses: {profile: reram_synapse, levels: 16}   # without this, the weights are ideal

data: digits                        # or mnist, fashion_mnist, or an .npz file
tasks: {kind: permuted, count: 3}   # or split; add setting: task, domain or class
network:
  hidden: [128]                     # neurons in each layer
  steps: 16
training:
  epochs: 8                         # for each task
  learning_rate: 2e-2
methods:                            # also online_ewc, si, replay and joint
  none:
  ewc: {strength: [10, 100, 1000]}  # the best on validation data is used
seeds: [0]                          # give three or more for figures that you publish

# vary: {spread: [0 %, 10 %, 20 %]}    # run it all for each value, of any key
