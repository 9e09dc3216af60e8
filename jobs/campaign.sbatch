#!/bin/bash
# Drive a study's WRF campaign. This small job submits the worker jobs that site.yaml describes.
#
#     sbatch jobs/campaign.sbatch STUDY [--site FILE] [--out DIR] [--rehearse]
#
#SBATCH --job-name=tcsys-campaign
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=12:00:00
# Shortly before the time limit, tcsys stops cleanly and puts this job back in the queue.
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

exec "${TCSYS_PYTHON:-python3}" -P -m tcsys supervise --requeues 50 campaign run "$@"
