# seqflow sweep examples/sweep.yaml
job: forecaster
data: bakery.csv
known: offer
target: sold
horizon: 7
epochs: 5
members: 1
sweep:
  minutes: 1
  trials: 8
  space:
    learning_rate: {low: 0.0005, high: 0.02, log: true}
    dropout: {low: 0, high: 0.5}
    width: [16, 32, 64]
