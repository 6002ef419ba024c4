# System 1 of the ATST-RCT report: the CRNN with random consistency training.
extends: crnn
encoder: {gate: cg}
method: {type: rct}
