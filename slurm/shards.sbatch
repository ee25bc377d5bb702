#!/usr/bin/env bash
#SBATCH --job-name=shards
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#
# One shard of a model study for each task of a job array. Submit it again to finish what is missing.
#   sbatch --array=0-7 slurm/shards.sbatch 8 cursor-eval --study study.toml --out shards
# N is an argument, and not the size of the array, so that one task can be submitted again alone.
set -euo pipefail

if (($# < 2)) || [[ ! $2 =~ ^(cursor-eval|lmscore)$ || -z ${SLURM_ARRAY_TASK_ID:-} ]]; then
    echo "usage: sbatch --array=0-(N-1) shards.sbatch N cursor-eval|lmscore [OPTION]..." >&2
    exit 2
fi

export OMP_NUM_THREADS=${OMP_NUM_THREADS:-${SLURM_CPUS_PER_TASK:-1}} HF_HUB_OFFLINE=1
exec uv run --offline --no-sync "$2" run "${@:3}" --shard="$SLURM_ARRAY_TASK_ID/$1"
