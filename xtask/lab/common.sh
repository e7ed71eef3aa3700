# shellcheck shell=bash
# Helpers for the cluster scripts. xtask sets CLUSTER_NAME, CLUSTER_DIR, KUBECONFIG and PATH.

export NODE_IP=10.250.0.1 DNS_IP=10.96.0.10 POD_CIDR=10.244.0.0/22 SERVICE_CIDR=10.96.0.0/16
export CGROUP=heliostat-$CLUSTER_NAME PKI=$CLUSTER_DIR/pki

die() {
  echo "$*" >&2
  exit 1
}

await() { # SECONDS WHAT COMMAND...
  local end=$((SECONDS + $1)) what=$2
  shift 2
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || die "timed out waiting for $what"
    sleep 0.2
  done
}

daemon() { # PROGRAM ARGUMENT...
  local log=$CLUSTER_DIR/log/$1.log
  "$@" >>"$log" 2>&1 &
}

# A daemon that restarts when it exits. Tests kill it by the PID in its .pid file.
returning_daemon() { # PROGRAM ARGUMENT...
  while :; do
    daemon "$@"
    echo $! >"$CLUSTER_DIR/$1.pid"
    wait $! || sleep 0.5
  done &>/dev/null &
}

render() { # TEMPLATE: copies it from config/ to the cluster's folder, with each ${VARIABLE} filled in
  local text name
  text=$(<"${BASH_SOURCE[0]%/*}/config/$1")
  while [[ $text =~ \$\{([A-Z_]+)\} ]]; do
    name=${BASH_REMATCH[1]}
    text=${text//"\${$name}"/"${!name}"}
  done
  mkdir -p "$(dirname "$CLUSTER_DIR/$1")"
  echo "$text" >"$CLUSTER_DIR/$1"
}
