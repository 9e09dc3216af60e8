"""Run a campaign of WRF cases: plan them, check them, hand them to Dask workers, and record what became of each."""
