#!/bin/sh
# run-live.sh TENSCOPE PYTHON SCRIPT [ARGUMENT...]
# Starts the script under the agent, attaches to it, and ends it when the explorer quits.
set -eu
tenscope=$1 python=$2
shift 2
log=$(mktemp)

PYTHONPATH=$(dirname "$0")/../src/agent${PYTHONPATH:+:$PYTHONPATH} \
    "$python" -m tenscope "$@" >"$log" 2>&1 </dev/null &
trainer=$!
trap 'kill $trainer 2>/dev/null || :; rm -f "$log"' EXIT
trap 'exit 130' INT TERM HUP

echo "starting $*" >&2
until "$tenscope" watch --count 1 $trainer >/dev/null 2>&1; do
    if ! kill -0 $trainer 2>/dev/null; then
        cat "$log" >&2
        echo "$1 ended before its first step" >&2
        exit 1
    fi
    sleep 0.2
done
"$tenscope" attach $trainer
