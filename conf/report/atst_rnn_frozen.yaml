# A GRU on a frozen ATST. It needs --init with a small ATST-Clip.
extends: atst_rnn
postprocess: {temperature: 3}
