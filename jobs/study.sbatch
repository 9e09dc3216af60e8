#!/bin/bash
# Run every stage of a study that is not up to date, through to the tables. This small job asks for the
# workers and the sweep's nodes that site.yaml describes.
#
#     sbatch jobs/study.sbatch STUDY [--site FILE] [--out DIR]
#
#SBATCH --job-name=tcsys-study
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=8G
#SBATCH --time=12:00:00
# Shortly before the time limit, tcsys stops cleanly and puts this job back in the queue.
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

exec "${TCSYS_PYTHON:-python3}" -P -m tcsys supervise --requeues 50 run "$@"
