#!/bin/bash
# A study as a SLURM array job: each task runs one shard, and all write to one folder.
#
#   job=$(sbatch --parsable configs/slurm.sbatch configs/paper.yaml results/paper)
#   sbatch --dependency=afterany:$job --wrap 'simstudy report results/paper'
#
# Submit it again to finish what a time limit cut short. Number the array from 1 without gaps.
#
#SBATCH --job-name=simstudy
#SBATCH --array=1-8
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00

set -euo pipefail

# exec, so that SLURM's SIGTERM reaches simstudy, which then stores what is finished.
exec simstudy run "${1:?give the config}" --output "${2:?give the output folder}" \
    --jobs "${SLURM_CPUS_PER_TASK:-1}" \
    --shard "${SLURM_ARRAY_TASK_ID}/${SLURM_ARRAY_TASK_MAX}"
