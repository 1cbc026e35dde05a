"""What every network shares: layers, batching, the training loop and its checkpoints."""
