# System 4 of the ATST-RCT report: an ensemble of ATST-base CRNNs.
# sedkit submit adds the label, the authors and all figures.
submission:
  name: Ensemble of ATST-base CRNNs
  abbreviation: ATST-Ens
system:
  description:
    input_channels: mono
    acoustic_features: log-mel energies
    data_augmentation: [hard mixup, time shift, time mask, FilterAugment]
    machine_learning_method: [CRNN, transformer, ensemble]
    machine_learning_semi_supervised: [mean-teacher student, random consistency training]
    decision_making: mean of scores
  external_datasets: [{name: AudioSet}]  # for pretraining ATST
  source_code: null
