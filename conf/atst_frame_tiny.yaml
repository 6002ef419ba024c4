# ATST-Frame for a CPU.
extends: atst_clip_tiny
encoder: {kind: frame, taps: 1}
method: {crop: 1.0, momentum: 0.995}
batch: {unlabelled: 32}
