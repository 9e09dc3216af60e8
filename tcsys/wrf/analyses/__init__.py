"""Find the GRIB messages that drive a case."""
