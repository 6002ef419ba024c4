# The quick network beside a frozen Whisper encoder, whose output is computed once. Needs `hf`.
extends: quick
encoder:
  type: fusion
  cnn: {type: quick}
  pretrained: {type: hf, name: openai/whisper-tiny, taps: [2, 3, 4], pool: 4}
  reduce: 64
  dropout: 0.2
  branch_dropout: 0.5
head: {rnn: lstm, rnn_layers: 1, rnn_size: 64}
budget: {time: 15m}
