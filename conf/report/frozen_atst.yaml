# ATST-CRNN with its ATST frozen, trained with MeanTeacher.
extends: report/frozen_atst_rct
method: {type: mean_teacher}
