"""Search a model's hyperparameters, and run the trials with Ray Tune."""
