"""Baselines, forecasters and correctors: the registry that names them, training, and forecasting. No Ray here."""
