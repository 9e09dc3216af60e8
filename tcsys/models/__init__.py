"""Baselines, forecasters and correctors, and the registry that names them. Knows no Ray."""
