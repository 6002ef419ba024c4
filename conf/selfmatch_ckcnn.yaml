# The SelfMatch thesis's settings with its CKCNN.
extends: selfmatch_tcn
encoder: {type: ckcnn}
method: {kernel_decay: 1.0e-4}
optimiser: {lr: 3.0e-4}
first:
  method: {kernel_decay: 1.0e-4}
  optimiser: {lr: 1.0e-4}
