# System 2 with the CNN of system 1 frozen.
extends: report/system2
encoder: {freeze_cnn: true}
