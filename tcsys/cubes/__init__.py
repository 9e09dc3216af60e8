"""Storm-centred cubes, from analyses and from WRF's own forecasts."""
