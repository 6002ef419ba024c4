# The same, with the last three blocks tuned.
extends: report/atst_rnn_frozen
encoder: {tuned_blocks: 3}
