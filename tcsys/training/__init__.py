"""The training loop, saved models and prediction, with Ray Tune on top."""
