"""The language model: Kneser-Ney, a recurrent network, and their blend."""
