# seqflow run examples/classifier.yaml
# tickets.csv is made up: a few templates, filled in at random.
job: classifier
data: tickets.csv
text: [Subject, Body]
label: Queue
group: Customer
precision: 0.9
