#!/usr/bin/env bash
# Render a movie as a Slurm array, then join it.
#
#   scripts/slurm_render.sh TASKS SCENE -o OUT [any other options of `render`]
#
# LUXAR_BLENDER is the command on the nodes (default: luxar-blender), and SBATCH_OPTIONS holds
# options for both jobs, such as "--partition=gpu --gpus=1". Both are split at spaces. This prints
# the id of the joining job, which ends last.
set -euo pipefail

read -ra luxar <<<"${LUXAR_BLENDER:-luxar-blender}"
read -ra options <<<"${SBATCH_OPTIONS:-}"

case ${1:-} in
    --as-task)
        # A task that Slurm has preempted and requeued goes on where it was.
        [[ ${SLURM_RESTART_COUNT:-0} == 0 ]] || set -- "$@" --resume
        exec "${luxar[@]}" render "${@:3}" --part "$SLURM_ARRAY_TASK_ID/$2"
        ;;
    --as-join)
        exec "${luxar[@]}" render "${@:2}" --resume
        ;;
esac

if [[ $# -lt 4 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 TASKS SCENE -o OUT [options of render]" >&2
    exit 2
fi

submit() {
    local job
    job=$(sbatch --parsable --export=ALL "$@") || exit
    echo "${job%%;*}" # a federation adds the cluster's name
}

array=$(submit --job-name=luxar-frames --array="1-$1" "${options[@]}" "$0" --as-task "$@")
echo "The frames are job $array." >&2
submit --job-name=luxar-join --dependency="afterok:$array" --kill-on-invalid-dep=yes \
    "${options[@]}" "$0" --as-join "${@:2}"
