# The default classifier's method on the DCASE baseline's convolutional layers.
extends: selfmatch
encoder: {type: crnn, dropout: 0.1}
