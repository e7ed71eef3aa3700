#!/usr/bin/env bash
# Usage: stop.sh [PID]
# Ends the cluster whose first process is PID, and removes its cgroups, which no namespace does for us.
set -euo pipefail
shopt -s nullglob
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${0%/*}/common.sh"

# The kernel lets the first process go only after every other one in its namespace.
has_ended() { ! grep -qs '^State:[[:space:]]*[^Z[:space:]]' "/proc/$1/status"; }

if (($#)); then
  containers=("/proc/$1/root/run/containerd/io.containerd.runtime.v2.task/k8s.io"/*)
  kill -KILL "$1"
  await 60 "the cluster to end" has_ended "$1"
  # Without per-pod cgroups, containerd puts containers in /k8s.io, which all clusters share.
  for container in "${containers[@]}"; do
    rmdir /sys/fs/cgroup/{,*/}"k8s.io/${container##*/}" 2>/dev/null || true
  done
fi
find /sys/fs/cgroup -depth -type d \( -path "*/$CGROUP" -o -path "*/$CGROUP/*" \) -delete 2>/dev/null || true
rm -f "$CLUSTER_DIR/ready" "$CLUSTER_DIR/pid"
