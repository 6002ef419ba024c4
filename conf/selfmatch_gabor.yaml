# The SelfMatch thesis's settings with its Gabor CKCNN.
extends: selfmatch_tcn
encoder: {type: gabor}
method: {kernel_decay: 1.0e-4}
optimiser: {lr: 3.0e-4}
first:
  method: {kernel_decay: 1.0e-4}
  optimiser: {lr: 1.0e-3}
