# The SelfMatch thesis's settings with M11. It gives no learning rates; these are CKConv's for speech.
extends: selfmatch_tcn
encoder: {type: m11}
head: {pooling: mean}
optimiser: {lr: 1.0e-3}
first:
  optimiser: {lr: 1.0e-3}
