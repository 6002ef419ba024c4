# System 4 is the mean of system 3 and system4a to system4d. The report says only that its
# members vary in freezing and warps, so these four are sedkit's choice.
extends: report/system3
encoder: {freeze_cnn: true}
seed: 1
