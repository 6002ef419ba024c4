# The default classifier: SimCLR and then FixMatch on a small network, with augmentations of cached
# spectra. Its sample rate and window are chosen from the data.
encoder: {type: clip_cnn}
head: {type: classification, pooling: loudness}
method:
  type: fixmatch
  threshold: 0.8
  labelled_view: strong
  decay: 0.98
  alignment: 2.0
  contrast: 0.5
  waveform: {}
  spectral: &spectral
    crop: 1.4
    stretch: 0.25
    warp: 0.12
    filter: 10
    overlay: 0.4
    noise: 0.3
    band_mask: 0.25
    time_mask: 0.25
window: {seconds: null, padding: repeat}
batch: {weak: 16, unlabelled: 48}
optimiser: {name: muon, lr: 0.01, weight_decay: 0.05}
schedule: {ramp: 0.02, decay: 0.6, epoch: longest}
budget: {time: 10m}
selection: {checks: 4}
tune: false
first:
  share: 0.1
  method: {type: simclr, temperature: 0.2, waveform: {}, spectral: *spectral}
  batch: {unlabelled: 64}
