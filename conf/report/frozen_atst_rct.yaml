# System 2 with its ATST frozen.
extends: report/system2
encoder: {pretrained: {tuned_blocks: 0}}
