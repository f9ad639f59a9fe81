#!/usr/bin/env bash
# Starts a scheduler, two executors and the service on this machine, and runs a join on them.
# It takes the five ports from FIRST_PORT on.
# shellcheck source=examples/local.sh
source "$(dirname "$0")/local.sh"
features=cluster
build
port=${FIRST_PORT:-50050}

start scheduler '"scheduling"' scheduler --listen "127.0.0.1:$port"
for n in 1 2; do
  start "executor$n" '"executing"' executor --scheduler "http://127.0.0.1:$port" \
    --listen "127.0.0.1:$((port + 2 * n - 1))" --work-dir "$scratch/executor$n" --slots 1 --memory-limit 1GiB
done
unset JOIND_URL
flags+=(--cluster "http://127.0.0.1:$port" --storage "$scratch/shared")
serve

upload users.csv users
upload addresses.csv addresses
job=$(submit <<<'{"from": "users", "engine": "cluster",
  "joins": [{"dataset": "addresses", "type": "left", "on": "id", "strategy": "partitioned"}]}')
api "jobs/$job/result"
api "jobs/$job" | grep -o '"engine":"[a-z]*","engine_reason":"[^"]*"'
