"""The text classifier: naive-Bayes n-grams, a bidirectional LSTM, and their blend."""
