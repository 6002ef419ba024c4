# FDY-CRNN (Nam et al., 2022): the CRNN at twice the width, with frequency dynamic convolutions.
extends: crnn
encoder: {gate: cg, dynamic: true, filters: [32, 64, 128, 256, 256, 256, 256]}
head: {rnn_size: 256, cap: true}
method: {mixup: 1.0, weak_weight: 0.5, shift: 0.144, time_mask: 0.2, filter: step}
