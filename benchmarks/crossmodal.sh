#!/usr/bin/env bash
# The Crossmodal-3600 results of docs/results.md: crossmodal.sh DATA WORK_FOLDER
set -euo pipefail
data=$1/xm3600 work=$2
mkdir -p "$work"
six="en de fr zh ja ko"

graphs() { for lang in $1; do cat "$work/$lang.jsonl"; done; }
finding() { capvar coverage -q --size 2 "${@:2}" | capvar compare -q -o "$work/$1.findings"; }

for lang in $six ar cs es fi sw th tr vi; do
  [ -e "$work/$lang.jsonl" ] || capvar parse-sg -q "$data/$lang.jsonl.gz" -o "$work/$lang.jsonl"
done

sizes=(--measure objects,attributes,relations)
graphs "$six" | capvar union -q -o "$work/unions.jsonl"
finding default < "$work/unions.jsonl"
finding matched "${sizes[@]}" --match-length < "$work/unions.jsonl"
graphs "$six" | capvar union -q --merge exact | finding exact "${sizes[@]}"
graphs "$six" | capvar union -q --path-threshold 0.33 --embedding-threshold 0.55 | finding loose "${sizes[@]}"
graphs "en de" | capvar union -q | finding two "${sizes[@]}"
graphs "$six ar cs es fi sw th tr vi" | capvar union -q | finding fourteen "${sizes[@]}"

# The parser was trained on captions of the images with even ids.
graphs "$six" | grep -E '"image":"[0-9a-f]*[13579bdf]"' | capvar union -q | finding unseen "${sizes[@]}"
graphs "$six" | python -c '
import json, sys
for record in map(json.loads, sys.stdin):
    graph, out = record["graph"], {"background", "foreground"}
    graph["objects"] = [name for name in graph["objects"] if name not in out]
    graph["attributes"] = [pair for pair in graph["attributes"] if pair[0] not in out]
    graph["relations"] = [triple for triple in graph["relations"] if out.isdisjoint(triple[::2])]
    print(json.dumps(record))
' | capvar union -q | finding things "${sizes[@]}"
