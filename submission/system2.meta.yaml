# System 2 of the ATST-RCT report: the CRNN fused with ATST small.
# sedkit submit adds the label, the authors and all figures.
submission:
  name: ATST-small CRNN with random consistency training
  abbreviation: ATST-S
system:
  description:
    input_channels: mono
    acoustic_features: log-mel energies
    data_augmentation: [hard mixup, time shift, time mask, FilterAugment]
    machine_learning_method: [CRNN, transformer]
    machine_learning_semi_supervised: [mean-teacher student, random consistency training]
    decision_making: null
  external_datasets: [{name: AudioSet}]  # for pretraining ATST
  source_code: null
