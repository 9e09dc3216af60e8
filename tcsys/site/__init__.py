"""Where work runs: the site file, SLURM, Apptainer, the WRF install, child processes and pools of Dask workers."""
