"""The translator: a word-by-word baseline, and an encoder and decoder with attention and beam search."""
