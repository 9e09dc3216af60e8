"""Where work runs: site settings, launching programs, and the Dask and Ray clusters."""
