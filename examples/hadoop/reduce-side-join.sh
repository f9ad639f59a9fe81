#!/usr/bin/env bash
# A reduce-side full outer join of users and addresses, sorted by id.
# shellcheck source=examples/local.sh
source "$(dirname "$0")/../local.sh"
serve

upload users.csv users
upload addresses.csv addresses
job=$(submit <<'JOB'
{"from": "users",
 "joins": [{"dataset": "addresses", "type": "full", "on": "id", "strategy": "sort_merge"}],
 "order_by": ["id"]}
JOB
)
api "jobs/$job/result"
