#!/usr/bin/env bash
# Usage: boot.sh api-only|full
# Runs as PID 1 of new network, mount, PID and UTS namespaces. Killing it stops the whole cluster.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${0%/*}/common.sh"

become_init

# Kubernetes wants a default route. This one leads nowhere, so no packet leaves.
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

reap_orphans
