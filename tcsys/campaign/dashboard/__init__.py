"""The campaign's page in Dask's dashboard, and the secret that guards them both."""
