# System 2 of the ATST-RCT report. It needs --init with an ATST, and with a trained crnn_rct.
extends: crnn
encoder:
  type: fusion
  cnn: {type: crnn, gate: cg, mel_hop: 160}
  pretrained: {type: atst, kind: clip, size: small, taps: 2, tuned_blocks: 3}
head: {rnn_size: 512}
method: {type: rct, weight: 1.0, warps: [time_shift, time_mask, filter]}
