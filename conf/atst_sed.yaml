# ATST-SED (Shao, Li and Li, 2024). It needs --init with an ATST-Frame.
# The first stage trains the CRNN beside the frozen ATST, and the second tunes everything.
encoder:
  type: fusion
  cnn: {type: crnn, gate: cg}
  pretrained:
    {type: atst, kind: frame, size: base, scaling: fixed_clamped, taps: 1, tuned_blocks: all}
  project: 128
head: {type: detection}
method: {type: ict}
batch: {strong: 48, weak: 48, unlabelled: 48}
optimiser: {lr: 2.0e-3, cnn_lr: 2.0e-4, pretrained_lr: 2.0e-4, layer_decay: 0.5}
schedule: {ramp: 0.04, decay: 0.96, fall: cosine, floor: 0.1}
budget: {epochs: 250}
selection: {checks: 250}
postprocess: {median: 7}
tune: false
first:
  share: 0.4
  encoder: {pretrained: {tuned_blocks: 0}}
  method: {type: mean_teacher, keep: teacher}
  batch: {strong: 24, weak: 24, unlabelled: 48}
  optimiser: {lr: 1.0e-3, cnn_lr: null}
  schedule: {ramp: 0.25, decay: 0.0}
  budget: {epochs: 200}
  selection: {checks: 200}
