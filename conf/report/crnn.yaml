# The ATST-RCT report's CRNN, trained with MeanTeacher.
extends: crnn
