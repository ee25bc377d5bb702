#!/usr/bin/env bash
#SBATCH --job-name=raw260k-operation-cursor
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --gres=gpu:1
#SBATCH --time=01:00:00
#
# The raw-260k operation-cursor contract, and nothing else: no training, and no further submission.
# From the project's root:  sbatch operation_cursor.sbatch CHECKPOINT TOKENIZER [OUTPUT [BOARD]]
set -euo pipefail

refuse() {
    echo "error: $1" >&2
    exit 2
}

(($# >= 2 && $# <= 4)) || refuse "usage: operation_cursor.sbatch CHECKPOINT TOKENIZER [OUTPUT [BOARD]]"
history=artifacts/eval_history
out=${3:-$history/raw260k_operation_cursor_$(date -u +%Y%m%dT%H%M%SZ)_${SLURM_JOB_ID:-$$}.json}
name=${out##*/}

[[ $name == raw260k_operation_cursor_*.json ]] || refuse "the output must be named raw260k_operation_cursor_*.json"
[[ $(realpath -m -- "$(dirname -- "$out")") == "$(realpath -m -- "$history")" ]] ||
    refuse "the output must lie directly under $history"
[[ ! -e $history/$name && ! -L $history/$name ]] || refuse "the output exists already, and is never overwritten"

export OMP_NUM_THREADS=${OMP_NUM_THREADS:-${SLURM_CPUS_PER_TASK:-1}} HF_HUB_OFFLINE=1 PYTHONDONTWRITEBYTECODE=1
exec uv run --offline --no-sync cursor-eval run --study raw260k --ckpt="$1" --tokenizer="$2" \
    --out="$history/$name" ${4:+"--source=$4"}
