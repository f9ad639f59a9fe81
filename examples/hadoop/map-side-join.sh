#!/usr/bin/env bash
# A map-side join: employees without a header, looked up in a small table of departments.
# shellcheck source=examples/local.sh
source "$(dirname "$0")/../local.sh"
serve

upload employees.tsv 'employees?columns=id,name,dept_id'
upload departments.csv departments
job=$(submit <<'JOB'
{"from": "employees",
 "joins": [{"dataset": "departments", "type": "left", "on": "dept_id", "strategy": "broadcast"}],
 "select": ["employees.*", "department", "floor"],
 "output": {"format": "tsv", "header": false, "null": "-"}}
JOB
)
api "jobs/$job/result"
