# A control: the same method without the unlabelled clips.
extends: rct.yaml
batch: {unlabelled: 0}
