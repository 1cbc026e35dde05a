"""The registry, and the models in it."""
