#!/usr/bin/env bash
#SBATCH --job-name=checkpoints
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#
# One entry of a folder for each task of a job array: a raw checkpoint (*.pt), a model's folder, or a study (*.toml).
#   sbatch --array=0-9 slurm/checkpoints.sbatch checkpoints lmscore --tokenizer t.json --cases cases.jsonl --out results
# Each run is shard 0 of 1, so it is named by its digest, and submitting again skips the finished ones.
set -euo pipefail

if (($# < 2)) || [[ ! -d $1 || ! $2 =~ ^(cursor-eval|lmscore)$ || -z ${SLURM_ARRAY_TASK_ID:-} ]]; then
    echo "usage: sbatch --array=0-(N-1) checkpoints.sbatch FOLDER cursor-eval|lmscore [OPTION]..." >&2
    exit 2
fi

# The entries that stood when the array was submitted, in the order of their names.
list_entries() {
    local LC_COLLATE=C submitted entry option
    submitted=$(SLURM_TIME_FORMAT=%s squeue --noheader --format=%V --jobs="$SLURM_JOB_ID" | sed -n 1p)
    for entry in "$1"/*; do
        if [[ -f $entry/config.json ]]; then
            option=--model
        elif [[ $entry == *.pt ]]; then
            option=--ckpt
        elif [[ $entry == *.toml ]]; then
            option=--study
        else
            echo "note: passing over $entry, which is no *.pt, *.toml or model folder" >&2
            continue
        fi
        if (($(stat --format=%Z -- "$entry") > submitted)); then
            echo "note: passing over $entry, which came or changed after this array was submitted" >&2
        else
            printf '%s\0' "$option=$entry"
        fi
    done
}

# The first task to start writes the list, and all read it, so that no later change to the folder can shift a task.
list=checkpoints-$SLURM_ARRAY_JOB_ID.list
if [[ ! -e $list ]]; then
    draft=$(mktemp "$list.XXXXXX")
    list_entries "$1" >"$draft"
    ln "$draft" "$list" 2>/dev/null || [[ -e $list ]] || mv --no-clobber "$draft" "$list"
    rm -f "$draft"
fi
mapfile -d '' entries <"$list"

count=${#entries[@]}
if ((SLURM_ARRAY_TASK_ID >= count)); then
    echo "error: $1 holds $count entries from before the submission, so there is none for task $SLURM_ARRAY_TASK_ID" >&2
    exit 2
fi
if ((SLURM_ARRAY_TASK_COUNT < count)); then
    echo "warning: this array has $SLURM_ARRAY_TASK_COUNT tasks for $count entries: all of them is --array=0-$((count - 1))" >&2
fi

export OMP_NUM_THREADS=${OMP_NUM_THREADS:-${SLURM_CPUS_PER_TASK:-1}} HF_HUB_OFFLINE=1
exec uv run --offline --no-sync "$2" run "${@:3}" "${entries[SLURM_ARRAY_TASK_ID]}" --shard=0/1
