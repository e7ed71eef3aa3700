#!/usr/bin/env bash
# Usage: stop.sh [PID]
# Stops the cluster whose init process is PID, and removes its further nodes and its cgroups,
# which outlive namespaces.
set -euo pipefail
shopt -s nullglob
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${0%/*}/common.sh"

if (($#)); then
  kill -KILL "$1"
  await 60 "the cluster to end" has_ended "$1"
fi
remove_container_cgroups "$IMAGE_STORE" "$CLUSTER_DIR"/nodes/*/containerd
find /sys/fs/cgroup -depth -type d \( -path "*/$CGROUP" -o -path "*/$CGROUP/*" \) -delete 2>/dev/null || true
rm -rf "$CLUSTER_DIR/ready" "$CLUSTER_DIR/pid" "$CLUSTER_DIR/nodes"
