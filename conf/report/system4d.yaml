# A member of system 4.
extends: report/system3
method: {warps: [time_shift, time_mask, pitch]}
seed: 4
