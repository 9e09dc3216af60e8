"""Tracks from a user's own model output: WRF's, or surface fields on a latitude-longitude grid.

`locate` follows one storm, and `forecasts` all the storms of many runs. `runs` finds the runs of either kind. For
a latitude-longitude grid, `grib` and `netcdf` list each file's `planes`, `grid_runs` sorts those into runs, and
`grid_frames` gives them to the tracker of `tcsys.wrf.tracking`.
"""
