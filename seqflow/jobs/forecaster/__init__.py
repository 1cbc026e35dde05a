"""The forecaster: simple baselines, ridge regression, an LSTM over patches, and their blend."""
