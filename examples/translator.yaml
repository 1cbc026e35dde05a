# seqflow run examples/translator.yaml
# dates.tsv is made up: dates as people write them, each with its ISO form.
job: translator
data: dates.tsv
source: written
target: iso
