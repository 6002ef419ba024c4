# The default: a small detector whose sample rate, frame step and window are chosen from the data.
encoder: {type: quick}
head: {type: detection, rnn_layers: 0, dropout: 0.0, pooling: linear_softmax, prior: 0.08}
method: {type: self_training}
window: {seconds: null, padding: repeat, stitch: fade}
data: {targets: share, gap: 2, balance: 0.5}
batch: {strong: 8, weak: 4, unlabelled: 4}
optimiser: {name: muon, lr: 0.015, weight_decay: 0.05}
schedule: {ramp: 0.02, decay: 0.6}
budget: {time: 10m}
postprocess: {gate: 250, median: 5}
