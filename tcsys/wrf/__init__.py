"""One WRF case: domain, namelists, stages, log diagnosis and the storm tracker. Knows no scheduler."""
