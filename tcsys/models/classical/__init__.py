"""The models that are not neural networks."""
