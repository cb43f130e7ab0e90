#!/usr/bin/env bash
# The Crossmodal-3600 results of docs/results.md: crossmodal.sh DATA WORK_FOLDER
set -euo pipefail
data=$1/xm3600 work=$2
mkdir -p "$work"

capvar parse-sg -q "$data"/{en,de,fr,zh,ja,ko}.jsonl.gz | capvar union -q -o "$work/unions.jsonl"
capvar coverage -q "$work/unions.jsonl" -o "$work/coverage.jsonl"
capvar compare -q "$work/coverage.jsonl" --format table --full
capvar compare -q "$work/coverage.jsonl" --format table --baseline en
capvar report "$work/unions.jsonl" --analyse --title Crossmodal-3600 \
  --figures "$work/figures" -o "$work/report.html"
