# A control: the same method without the unlabelled clips.
extends: mean_teacher.yaml
batch: {unlabelled: 0}
