# The rate is 8e-5 for every 256 clips of the batch.
extends: atst_frame_small
encoder: {size: base}
method: {momentum: 0.9996}
batch: {unlabelled: 864}
optimiser: {lr: 2.7e-4}
schedule: {ramp: 0.05, decay: 0.95, floor: 0.0037}
budget: {steps: 398000}
