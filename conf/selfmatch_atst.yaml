# The default classifier's method on a small ATST. Pass --init to start from a pretrained one.
extends: selfmatch
encoder: {type: atst, size: tiny}
head: {pooling: mean}
optimiser: {lr: 0.003}
