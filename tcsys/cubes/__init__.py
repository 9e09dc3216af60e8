"""Cubes: storm-centred fields, from analyses (`analysis`) and from WRF's forecasts (`forecast`).

For analyses, `files` finds the files, `catalogue` lists their planes with the readers `grib` and `netcdf`, `layout`
chooses the channels and grid, `extract` interpolates the patches, and `store` keeps them.
"""
