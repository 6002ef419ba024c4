# System 3 of the ATST-RCT report.
extends: atst_crnn_small
encoder: {pretrained: {size: base}}
