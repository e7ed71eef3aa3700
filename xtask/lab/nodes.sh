#!/usr/bin/env bash
# Usage: nodes.sh add|crash|cut|heal|remove NAME, or nodes.sh share-images
# Manages the nodes beyond node1. Run it in the cluster's PID namespace.
set -euo pipefail
shopt -s nullglob

# Go on with the namespaces and variables of the cluster's init process, so that a node ends with the cluster.
if [[ ! ${ON_NODE1:-} ]]; then
  grep -qs 'lab/boot\.sh' /proc/1/cmdline || { echo "this is no local cluster; use cargo xtask cluster node" >&2 && exit 1; }
  mapfile -d '' variables </proc/1/environ
  exec nsenter --target 1 --net --mount --uts env -i "${variables[@]}" ON_NODE1=1 bash "$(realpath "$0")" "$@"
fi
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${0%/*}/common.sh"

init_pid() { cat "$NODE_DIR/pid"; }
is_running() { [[ -s $NODE_DIR/pid ]] && grep -qs boot-node.sh "/proc/$(init_pid)/cmdline"; }
require_running() { is_running || die "$NODE_NAME is not running; add it first"; }

connect() {
  ip link set "to-$NODE_NAME" up
  ip route replace "$POD_CIDR" via "$NODE_IP"
}

has_booted_or_ended() { [[ -e $NODE_DIR/ready ]] || ! is_running; }

add() {
  if is_running; then die "$NODE_NAME is already running"; fi
  power_off
  mkdir -p "$NODE_DIR" "$LOG_DIR"
  setsid unshare --net --mount --uts --pid --kill-child bash "${0%/*}/boot-node.sh" </dev/null &>>"$LOG_DIR/boot.log" &
  await 60 "$NODE_NAME to start" is_running
  ip link add "to-$NODE_NAME" type veth peer name eth0 netns "$(init_pid)"
  ip addr add "$GATEWAY_IP/24" dev "to-$NODE_NAME"
  connect
  await 400 "$NODE_NAME to boot" has_booted_or_ended
  is_running || die "$NODE_NAME did not start (logs: $LOG_DIR): $(tail -n 1 "$LOG_DIR/boot.log")"
  copy_missing_images
}

# The link goes first, as in a power cut: no peer learns that its connections have closed.
power_off() {
  ip link delete "to-$NODE_NAME" 2>/dev/null || true
  if is_running; then
    kill -KILL "$(init_pid)"
    await 60 "$NODE_NAME to end" has_ended "$(init_pid)"
  fi
  remove_container_cgroups "$NODE_STORE"
  rm -f "$NODE_DIR/pid" "$NODE_DIR/ready"
}

remove() {
  power_off
  kubectl delete node "$NODE_NAME" --ignore-not-found
  # Kubernetes would take a minute to collect them.
  kubectl delete pods --all-namespaces --field-selector "spec.nodeName=$NODE_NAME" --force --wait=false
  rm -rf "$NODE_DIR"
}

images() { # INIT_PID ARGUMENT...
  nsenter --target "$1" --mount ctr --namespace k8s.io images "${@:2}"
}

names_and_digests() { # INIT_PID
  images "$1" list | awk 'NR > 1 && $1 !~ /^sha256:/ { print $1, $3 }' | sort
}

copy_missing_images() {
  local name
  comm -23 <(names_and_digests 1) <(names_and_digests "$(init_pid)") | while read -r name _; do
    images 1 export - "$name" | images "$(init_pid)" import - >/dev/null
  done
}

if [[ $1 == share-images ]]; then
  for folder in "$CLUSTER_DIR"/nodes/*; do
    select_node "${folder##*/}"
    if is_running; then copy_missing_images; fi
  done
  exit
fi

[[ $2 =~ ^node([2-9]|[1-5][0-9]|6[0-3])$ ]] || die "\"$2\" is not a further node's name; use node2 to node63"
select_node "$2"
case $1 in
  add) add ;;
  crash) require_running && power_off ;;
  cut) require_running && ip link set "to-$NODE_NAME" down ;;
  heal) require_running && connect ;;
  remove) remove ;;
  *) die "there is no action called $1" ;;
esac
