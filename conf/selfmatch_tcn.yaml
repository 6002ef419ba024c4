# The SelfMatch thesis's settings for Speech Commands, with its TCN. It gives no unlabelled ratio;
# 7 is FixMatch's.
encoder: {type: tcn}
head: {type: classification, pooling: last}
method: {type: fixmatch}
window: {seconds: 1}
batch: {weak: 16, unlabelled: 112}
optimiser: {lr: 1.0e-4}
schedule: {ramp: 0, epoch: longest, patience: 15}
budget: {epochs: 100}
selection: {checks: 100}
tune: false
first:
  share: 0.2
  method: {type: simclr}
  batch: {unlabelled: 16}
  optimiser: {lr: 3.0e-4}
  budget: {epochs: 50}
  selection: {checks: 50}
