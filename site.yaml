# Where tcsys runs, and with what. As it stands, everything runs on this machine.
# Paths are relative to this file, and may hold ~ and $VARIABLES. docs/settings.md lists every key.

scheduler: local            # or slurm
# account: my-project
# interface: ib0            # the network between nodes, if their host names lead to another
# modules: [openmpi, netcdf]
# scratch: $SCRATCH/tcsys   # working files; every node must see it

data:
#  cma: data/cma            # best tracks, which a study names as `site:cma`
#  jma: data/jma
#  fnl: data/fnl            # NCEP FNL analyses, in any subfolders
#  geog: data/WPS_GEOG      # WPS's static geography

wrf:
#  wrf_dir: /apps/WRF-4.2.1   # holds main/wrf.exe and run/
#  wps_dir: /apps/WPS-4.2     # holds geogrid.exe, ungrib.exe and metgrid.exe
#  image: wrf.sif             # or an image built from containers/wrf.def
#  launcher: mpirun           # or srun, or none for a serial build
#  launcher_options: []       # such as [--mpi=pmix]
#  ranks: 4                   # at most, for a case

workers:                    # the jobs that run WRF cases
#  partition: compute
#  jobs: 8                  # at most, at a time
#  cores: 32                # of each node
#  walltime: 12:00:00

sweep:                      # the job that runs Ray Tune
#  partition: gpu
#  cores: 16
#  gpus: 1
#  walltime: 06:00:00
