# The DCASE task 4 baseline: a CRNN trained with MeanTeacher.
encoder: {type: crnn, gate: glu}
head: {type: detection}
method: {type: mean_teacher}
data: {weak_holdout: 0.1}
budget: {epochs: 200}
selection: {metric: f1, checks: 200}
postprocess: {median: 7}
tune: false
