# Copy this file and fill it in; docs/submitting.md has every key. Paths start from its folder.
format: 2022
team: Lastname_Institute
audio: eval/
# report: report.pdf
# authors:
#   - {firstname: FIRST, lastname: LAST, email: ADDRESS, corresponding: true}
devtest:
  audio: dataset/audio/validation/validation
  labels: dataset/metadata/validation/validation.tsv
  skip_missing: true
systems:
  - {template: system1, models: runs/system1/model}
  - {template: system2, models: runs/system2/model}
  - {template: system3, models: runs/system3/model}
  - {template: system4, models: runs/system4/model}
