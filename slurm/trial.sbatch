#!/usr/bin/env bash
#SBATCH --job-name=trial
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#
# One shard of a trial for each task of a job array. Submit it again to finish what is missing.
#   sbatch --array=0-7 slurm/trial.sbatch 8 DIR
# Once the array has ended, `lmtrial run DIR` joins the shards, and loads no model if none is missing.
# N is an argument, and not the size of the array, so that one task can be submitted again alone.
set -euo pipefail

if (($# < 2)) || [[ -z ${SLURM_ARRAY_TASK_ID:-} ]]; then
    echo "usage: sbatch --array=0-(N-1) trial.sbatch N DIR [OPTION]..." >&2
    exit 2
fi

export HF_HUB_OFFLINE=1
exec uv run --offline --no-sync lmtrial run "${@:2}" --shard="$SLURM_ARRAY_TASK_ID/$1"
