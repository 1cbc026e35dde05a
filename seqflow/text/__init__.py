"""From raw text to tokens, n-gram counts and a Kneser-Ney model."""
