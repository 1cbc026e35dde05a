# seqflow run examples/corpus.yaml
job: stats
data: python-docs
clean: letters
order: 3
