# ATST-Clip for a CPU: a small network, short crops, and an optimiser that needs few steps.
extends: atst_clip_small
encoder: {size: tiny, drop_path: 0.0}
method: {crop: 0.8, momentum: 0.99, hidden: 512, outputs: 128}
window: {seconds: 1.0, padding: repeat}
batch: {unlabelled: 64}
optimiser: {name: muon, lr: 0.006, weight_decay: 0.04, final_weight_decay: null}
schedule: {floor: 0.02}
budget: {time: 20m}
