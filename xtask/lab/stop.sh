#!/usr/bin/env bash
# Usage: stop.sh [PID]
# Stops the cluster whose init process is PID, and removes its cgroups, which outlive namespaces.
set -euo pipefail
shopt -s nullglob
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${0%/*}/common.sh"

# A PID namespace's init process ends only after all other processes in the namespace have.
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
