extends: null
encoder:
  type: quick
  sample_rate: 16000
  frame_step: 0.04
  bands: 16
  width: 2
  dropout: 0.1
head:
  type: detection
  rnn_size: 128
  rnn_layers: 0
  dropout: 0.0
  pooling: linear_softmax
  prior: 0.08
method:
  type: self_training
  start: 0.25
  decay: 0.99
  weak_weight: 0.3
  stretch: 0.25
  band_warp: 0.08
  filter_db: 6.0
  mix: 0.5
  band_mask: 0.15
window:
  seconds: 2.0
  overlap: 0.2
  padding: repeat
  stitch: fade
data:
  holdout: 0.15
  weak_holdout: 0.0
  targets: share
  balance: 0.5
  cache: null
batch:
  strong: 4
  weak: 4
  unlabelled: 4
optimiser:
  name: muon
  lr: 0.015
  weight_decay: 0.05
schedule:
  ramp: 0.02
  decay: 0.6
budget:
  time: null
  steps: 5
  epochs: null
selection:
  metric: psds
  checks: 1
postprocess:
  temperature: 1.0
  gate: 250
  median: 5
  threshold: 0.5
tune: false
seed: 0
device: auto
precision: auto
