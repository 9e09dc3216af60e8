"""Which tracks and forecasts are of the same storm.

- `sameness` holds the tests and their thresholds, which the other modules apply.
- `joining` makes one table of several files, with no fix or storm twice and no two storms merged.
- `parts` joins the tracks that one agency keeps of one storm.
- `matching` finds the best track that a forecast belongs to.
"""
