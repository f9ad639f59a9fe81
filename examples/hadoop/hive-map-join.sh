#!/usr/bin/env bash
# Hive's automatic map join: with no hint, the plan broadcasts the small table.
# shellcheck source=examples/local.sh
source "$(dirname "$0")/../local.sh"
serve

upload employees.tsv 'employees?columns=id,name,dept_id'
upload departments.csv departments
api plans --data '{"sql": "SELECT * FROM employees JOIN departments USING (dept_id)"}' |
  grep -o '"joins":[^]]*]'
