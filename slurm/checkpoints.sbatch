#!/usr/bin/env bash
#SBATCH --job-name=checkpoints
#SBATCH --nodes=1
#
# One entry of a folder for each task of a job array: a raw checkpoint (*.pt), a model's folder, or a study (*.toml).
#   sbatch --array=0-9 slurm/checkpoints.sbatch checkpoints lmscore --tokenizer t.json --cases cases.jsonl --out results
# Each run is shard 0 of 1, so it is named by its digest, and submitting again skips the finished ones.
set -euo pipefail

if (($# < 2)) || [[ ! -d $1 || ! $2 =~ ^(cursor-eval|lmscore)$ || -z ${SLURM_ARRAY_TASK_ID:-} ]]; then
    echo "usage: sbatch --array=0-(N-1) checkpoints.sbatch FOLDER cursor-eval|lmscore [OPTION]..." >&2
    exit 2
fi

LC_COLLATE=C
entries=()
for entry in "$1"/*; do
    if [[ -f $entry/config.json ]]; then
        entries+=("--model=$entry")
    elif [[ $entry == *.pt ]]; then
        entries+=("--ckpt=$entry")
    elif [[ $entry == *.toml ]]; then
        entries+=("--study=$entry")
    else
        echo "note: passing over $entry, which is no *.pt, *.toml or model folder" >&2
    fi
done

count=${#entries[@]}
if ((SLURM_ARRAY_TASK_ID >= count)); then
    echo "error: $1 holds $count entries, so there is none for task $SLURM_ARRAY_TASK_ID" >&2
    exit 2
fi
if ((SLURM_ARRAY_TASK_COUNT < count)); then
    echo "warning: this array has $SLURM_ARRAY_TASK_COUNT tasks for $count entries: all of them is --array=0-$((count - 1))" >&2
fi

export HF_HUB_OFFLINE=1
exec uv run --offline --no-sync "$2" run "${@:3}" "${entries[SLURM_ARRAY_TASK_ID]}" --shard=0/1
