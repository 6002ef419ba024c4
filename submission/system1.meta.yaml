# System 1 of the ATST-RCT report: the CRNN with random consistency training.
# sedkit submit adds the label, the authors and all figures.
submission:
  name: CRNN with random consistency training
  abbreviation: RCT
system:
  description:
    input_channels: mono
    acoustic_features: log-mel energies
    data_augmentation: [hard mixup, time shift, time mask, FilterAugment, frequency mask]
    machine_learning_method: [CRNN]
    machine_learning_semi_supervised: [mean-teacher student, random consistency training]
    decision_making: null
  external_datasets: []
  source_code: null
