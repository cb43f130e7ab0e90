#!/usr/bin/env bash
# The shipped parser: train.sh DATA WORK_FOLDER. Run it again to go on after a stop.
set -euo pipefail
here=$(dirname "$0") work=$2
python "$here/prepare.py" "$1" "$work" --tune

train() {
  capvar train-parser "$work/train.jsonl" --dev "$work/tune-factual.jsonl" --resume \
    --out "$work/$1" "${@:2}"
}
teacher=(--as-teacher --base FacebookAI/roberta-base)

train roberta-0 "${teacher[@]}" --epochs 4 --composed 0.5 --learning-rate 6e-5 --batch-tokens 2048
for seed in 2 3; do
  train "roberta-$seed" "${teacher[@]}" --epochs 6 --composed 0.2 --learning-rate 8e-5 \
    --batch-tokens 3072 --seed "$seed"
done
train wide --teacher "$work/roberta-0" --teacher "$work/roberta-2" --teacher "$work/roberta-3" \
  --unlabelled "$work/unlabelled.jsonl" --epochs 13 --composed 0.25 --learning-rate 5e-4 \
  --batch-tokens 6144

capvar parse-sg --model "$work/wide" "$work/unlabelled.jsonl" "$work/sentences.jsonl" \
  -o "$work/parsed.jsonl"
python "$here/narrow.py" "$work/wide" "$work/train.jsonl" "$work/parsed.jsonl" --out "$work/parser"
