#!/usr/bin/env bash
# Usage: boot.sh api-only|full
# Runs as PID 1 of new network, mount, PID and UTS namespaces. Killing it stops the whole cluster.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${0%/*}/common.sh"

# /proc is still the host's, so it shows this process's PID on the host.
read -r host_pid _ </proc/self/stat
echo "$host_pid" >"$CLUSTER_DIR/pid"

hostname node1
mount -t proc proc /proc
mount --make-rshared /
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/log

# Kubernetes wants a default route. This one leads nowhere, so no packet leaves.
ip link set lo up
ip link add node0 type veth peer name void0
ip addr add "$NODE_IP/24" dev node0
ip link set node0 up
ip link set void0 up
ip route add default dev node0
render resolv.conf

bash "${0%/*}/control-plane.sh"
[[ $1 == api-only ]] || bash "${0%/*}/node.sh"
await 60 "the default service account" kubectl get serviceaccount default
echo "$1" >"$CLUSTER_DIR/ready"

# Bash reaps orphans while it waits.
while :; do sleep infinity || true; done
