#!/usr/bin/env bash
# Pig's JOIN of four tables on two keys, then FOREACH, and STORE into a table and into partitions.
# shellcheck source=examples/local.sh
source "$(dirname "$0")/../local.sh"
serve

for table in t1 t2 t3 t4; do upload "$table.csv" "$table"; done
joined='"from": "t1", "joins": [
  {"dataset": "t2", "on": ["k1", "k2"]}, {"dataset": "t3", "on": ["k1", "k2"]}, {"dataset": "t4", "on": ["k1", "k2"]}]'

job=$(submit <<<"{$joined, \"naming\": \"qualified\", \"limit\": 1}")
api "jobs/$job/result"

job=$(submit <<JOB
{$joined,
 "select": ["k1", "k2", "a", "d"],
 "save_as": {"name": "joined", "mode": "replace"},
 "output": {"partition_by": ["k2"], "quoting": "all", "header": false}}
JOB
)
echo "-- the table"
api datasets/joined/content
for k2 in 1 2; do
  echo "-- k2=$k2"
  api "jobs/$job/files/k2=$k2/part-00000-$job.csv"
done
