# A member of system 4.
extends: report/system3
method: {warps: [time_shift, time_mask, filter, frequency_mask]}
seed: 3
