"""What every stage shares: errors, stored state, settings files, leases, input files, GRIB headers and geometry."""
