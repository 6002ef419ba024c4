# System 1: the CRNN with RCT.
extends: crnn_rct
