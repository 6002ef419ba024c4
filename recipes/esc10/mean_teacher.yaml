# The published decay of 0.999 would average over more steps than this run has.
extends: supervised.yaml
method: {type: mean_teacher, decay: 0.99}
