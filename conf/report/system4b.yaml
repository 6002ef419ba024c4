# A member of system 4.
extends: report/system3
encoder: {pretrained: {tuned_blocks: 0}}
seed: 2
