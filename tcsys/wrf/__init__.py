"""One WRF case: its domain, namelists, programs, failures and storm track. Nothing here knows of a scheduler."""
