# The rate is 2e-4 for every 256 clips of the batch.
extends: atst_clip_small
encoder: {size: base}
method: {momentum: 0.9995}
optimiser: {lr: 1.2e-3}
schedule: {ramp: 0.04987, decay: 0.95013, floor: 0.00083}
budget: {steps: 318000}
