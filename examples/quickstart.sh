#!/usr/bin/env bash
# Builds joind, starts it, uploads two files, joins them, prints the result and stops.
# shellcheck source=examples/local.sh
source "$(dirname "$0")/local.sh"
serve

upload users.csv users
upload addresses.csv addresses
job=$(submit <<<'{"from": "users", "joins": [{"dataset": "addresses", "type": "left", "on": "id"}]}')
api "jobs/$job/result"
