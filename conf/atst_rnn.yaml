# The ATST-RCT report's ATST-RNN: a GRU on a frozen ATST-Clip. It needs --init.
extends: crnn
encoder: {type: atst, kind: clip, size: small, taps: 2, tuned_blocks: 0}
