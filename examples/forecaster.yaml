# seqflow run examples/forecaster.yaml
# bakery.csv is made up. Its last week has no sales yet: those rows say which days will have an offer.
job: forecaster
data: bakery.csv
series: bread
target: sold
known: offer
horizon: 7
