# A narrow form of the default network, trained with RCT for a fixed number of steps.
extends: quick
encoder: {width: 8}
method: {type: rct, decay: 0.99}
batch: {strong: 4, weak: 2, unlabelled: 2}
schedule: {ramp: 0.15}
budget: {steps: 400}
selection: {checks: 4}
