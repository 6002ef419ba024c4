# System 2: ATST-CRNN with RCT. It needs --init with system 1, and with a small ATST-Clip.
extends: atst_crnn_small
schedule: {patience: 50}
postprocess: {temperature: 3}
