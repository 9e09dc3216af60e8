#!/bin/bash
# Run a study's sweeps. Ray starts on every node of this job, with the job's cores, GPUs and memory.
#
#     sbatch --partition=gpu --nodes=2 --gres=gpu:4 jobs/sweep.sbatch STUDY [--site FILE] [--out DIR]
#
#SBATCH --job-name=tcsys-sweep
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=12:00:00
# Shortly before the time limit, tcsys stops cleanly and puts this job back in the queue. Finished trials are kept.
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

exec "${TCSYS_PYTHON:-python3}" -P -m tcsys supervise --requeues 5 sweep --here "$@"
