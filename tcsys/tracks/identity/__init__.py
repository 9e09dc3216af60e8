"""Which tracks and forecasts are of the same storm."""
