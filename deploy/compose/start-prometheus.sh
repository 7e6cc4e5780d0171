#!/bin/sh
# Usage: start-prometheus.sh OPENMETRICS_FILE [FLAG]...
# Starts Prometheus on a new database that holds the file's samples. The demo's story begins anew at
# each start, so the samples of an earlier one would contradict it.
set -eu
data=$(mktemp -d)
promtool tsdb create-blocks-from openmetrics --max-block-duration=168h "$1" "$data"
shift
exec prometheus --storage.tsdb.path="$data" "$@"
