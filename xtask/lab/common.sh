# shellcheck shell=bash
# Helpers for the cluster scripts. xtask sets CLUSTER_NAME, CLUSTER_DIR, IMAGE_STORE, KUBECONFIG and PATH.

export CONTROL_PLANE_IP=10.250.0.1 DNS_IP=10.96.0.10 ALL_PODS_CIDR=10.244.0.0/16 SERVICE_CIDR=10.96.0.0/16
export CGROUP=heliostat-$CLUSTER_NAME PKI=$CLUSTER_DIR/pki

# Sets the variables that describe one node. node1 also runs the control plane.
select_node() { # NAME
  local number=${1#node}
  export NODE_NAME=$1
  if ((number == 1)); then
    export NODE_IP=$CONTROL_PLANE_IP POD_CIDR=10.244.0.0/22
    export NODE_DIR=$CLUSTER_DIR LOG_DIR=$CLUSTER_DIR/log NODE_STORE=$IMAGE_STORE
  else
    export NODE_IP=10.250.$number.2 GATEWAY_IP=10.250.$number.1 POD_CIDR=10.244.$((4 * number)).0/22
    export NODE_DIR=$CLUSTER_DIR/nodes/$1 LOG_DIR=$CLUSTER_DIR/log/$1 NODE_STORE=$CLUSTER_DIR/nodes/$1/containerd
  fi
}
select_node "${NODE_NAME:-node1}"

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
  local log=$LOG_DIR/$1.log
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

render() { # TEMPLATE: copies it from config/ to the node's folder, with each ${VARIABLE} filled in
  local text name
  text=$(<"${BASH_SOURCE[0]%/*}/config/$1")
  while [[ $text =~ \$\{([A-Z_]+)\} ]]; do
    name=${BASH_REMATCH[1]}
    text=${text//"\${$name}"/"${!name}"}
  done
  mkdir -p "$(dirname "$NODE_DIR/$1")"
  echo "$text" >"$NODE_DIR/$1"
}

# Sets up the new namespaces of which this process is PID 1.
become_init() {
  local outer_pid
  # /proc is still that of the outer PID namespace.
  read -r outer_pid _ </proc/self/stat
  echo "$outer_pid" >"$NODE_DIR/pid"
  hostname "$NODE_NAME"
  mount -t proc proc /proc
  mount --make-rshared /
  mount -t tmpfs tmpfs /run
  mount -t tmpfs tmpfs /var/log
  ip link set lo up
}

# Bash reaps orphans while it waits.
reap_orphans() { while :; do sleep infinity || true; done; }

# A PID namespace's init process ends only after all other processes in the namespace have.
has_ended() { ! grep -qs '^State:[[:space:]]*[^Z[:space:]]' "/proc/$1/status"; }

# Without per-pod cgroups, containerd puts containers in /k8s.io, which all clusters share.
remove_container_cgroups() { # STORE...: the root folders of containerds that have ended
  local store container
  for store; do
    for container in "$store"/io.containerd.runtime.v2.task/k8s.io/*; do
      [[ ! -e $container ]] || rmdir /sys/fs/cgroup/{,*/}"k8s.io/${container##*/}" 2>/dev/null || true
    done
  done
}
