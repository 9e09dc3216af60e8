# Where tcsys runs, and with what. As it stands, everything runs on this machine.
# Paths are relative to this file, and may hold ~ and $VARIABLES. docs/settings.md lists every key.

scheduler: local            # or slurm
# account: my-project
# interface: ib0            # the network between nodes, if their host names lead to another
# modules: [openmpi, netcdf]
# request_memory: false     # for a site that refuses --mem
# scratch: $SCRATCH/tcsys   # working files; every node must see it

data:
#  cma: data/cma            # best tracks, which a study names as `site:cma`
#  jma: data/jma
#  fnl: data/fnl            # NCEP FNL analyses, in any subfolders
#  gfs: data/gfs            # GFS cycles, for `wrf.analyses: gfs`
#  geog: data/WPS_GEOG      # WPS's static geography

wrf:
#  wrf_dir: /apps/WRF-4.6.1   # a built tree, or its CMake install
#  wps_dir: /apps/WPS-4.6.0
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
#  gpus: 1                  # check it with `tcsys doctor --gpu`
#  walltime: 06:00:00
