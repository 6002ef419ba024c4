# The quick network, taught by a finished model or ensemble. Give method.teacher=MODEL.
extends: quick
method: {type: distillation}
batch: {strong: 6, weak: 3, unlabelled: 7}
