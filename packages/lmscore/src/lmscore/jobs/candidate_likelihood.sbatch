#!/usr/bin/env bash
#SBATCH --job-name=raw260k-candidate-likelihood
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --gres=gpu:1
#SBATCH --time=00:30:00
#
# The raw-260k candidate-likelihood contract, and nothing else: no training, and no further submission.
# From the project's root:  sbatch candidate_likelihood.sbatch CHECKPOINT TOKENIZER OUTPUT [SOURCE]
set -euo pipefail

if (($# < 3 || $# > 4)); then
    echo "usage: candidate_likelihood.sbatch CHECKPOINT TOKENIZER OUTPUT [SOURCE]" >&2
    exit 2
fi

export OMP_NUM_THREADS=${OMP_NUM_THREADS:-${SLURM_CPUS_PER_TASK:-1}} HF_HUB_OFFLINE=1 PYTHONDONTWRITEBYTECODE=1
exec uv run --offline --no-sync lmscore run --study raw260k --ckpt="$1" --tokenizer="$2" --out="$3" ${4:+"--source=$4"}
