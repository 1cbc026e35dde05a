# seqflow run examples/language_model.yaml
job: lm
data: python-docs
name: python-docs-gru
cell: gru
minutes: 0.5
devices:
  train: auto
  evaluate: cpu
