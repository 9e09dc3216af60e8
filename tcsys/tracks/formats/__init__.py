"""A reader or writer for each file format of tracks and forecasts."""
