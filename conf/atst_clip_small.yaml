# ATST-Clip (Li and Li, 2022). The rate is 5e-4 for every 256 clips of the batch.
encoder: {type: atst, kind: clip, size: small, drop_path: 0.1}
head: {type: none}
method: {type: atst, crop: 6.0, momentum: 0.99}
batch: {unlabelled: 1536}
optimiser: {lr: 3.0e-3, weight_decay: 0.04, final_weight_decay: 0.4, decay_vectors: false, eps: 1.0e-6}
schedule: {ramp: 0.03325, rise: linear, decay: 0.96675, fall: cosine, floor: 0.00033}
budget: {steps: 39100}
