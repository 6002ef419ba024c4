# Where the thesis's settings for UrbanSound8K differ from those for Speech Commands.
extends: selfmatch_gabor
encoder: {sample_rate: 8000}
window: {seconds: 4}
batch: {weak: 8, unlabelled: 56}
first:
  batch: {unlabelled: 8}
