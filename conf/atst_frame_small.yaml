# ATST-Frame (Li, Shao and Li, 2023). The rate is 4e-4 for every 256 clips of the batch.
extends: atst_clip_small
encoder: {kind: frame, taps: 1}
method: {crop: 10.0, momentum: 0.997}
batch: {unlabelled: 1024}
optimiser: {lr: 1.6e-3}
schedule: {ramp: 0.03333, decay: 0.96667, floor: 0.00063}
budget: {steps: 58500}
