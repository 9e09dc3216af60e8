"""Many WRF cases: plan, state, worker and driver. Knows no namelist."""
