# The tuned ATST-RNN with RCT. The report gives no settings, so these are system 2's.
extends: report/atst_rnn_tuned
method: {type: rct, weight: 1.0, warps: [time_shift, time_mask, filter]}
