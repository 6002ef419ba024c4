# System 3: system 2 with a base ATST-Clip.
extends: report/system2
encoder: {pretrained: {size: base}}
