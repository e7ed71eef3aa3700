#!/usr/bin/env bash
# Starts a node's containerd, kubelet and kube-proxy, and on node1 the scheduler and CoreDNS.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${0%/*}/common.sh"

enable_pod_routing() {
  [[ -d /proc/sys/net/bridge ]] || modprobe br_netfilter ||
    die "the kernel cannot filter bridged traffic; run: apt-get install kmod && modprobe br_netfilter"
  sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
}

# The kubelet would change these machine-wide settings; show it the values it wants instead.
shield_host_sysctls() {
  local setting fake
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    fake=/run/sysctl-${setting//[\/=]/-}
    echo "${setting#*=}" >"$fake"
    [[ ! -e /proc/sys/${setting%=*} ]] || mount --bind "$fake" "/proc/sys/${setting%=*}"
  done
}

# Fakes the node's CPU count, because stock manifests request whole CPUs. Only the kubelet sees it:
# containers mount their own /sys.
report_cpus() { # COUNT
  local cpu
  for ((cpu = 0; cpu < $1; cpu++)); do
    mkdir -p "/run/cpus/cpu$cpu/topology"
    echo "$cpu" >"/run/cpus/cpu$cpu/topology/core_id"
    echo 0 >"/run/cpus/cpu$cpu/topology/physical_package_id"
  done
  echo "0-$(($1 - 1))" >/run/cpus/online
  mount --bind /run/cpus /sys/devices/system/cpu
  [[ ! -d /sys/devices/system/node ]] || mount -t tmpfs tmpfs /sys/devices/system/node
}

create_cgroup() {
  local controller key
  if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    mkdir -p "/sys/fs/cgroup/$CGROUP"
  else
    for controller in /sys/fs/cgroup/*/; do mkdir -p "$controller/$CGROUP"; done
    for key in cpus mems; do cp /sys/fs/cgroup/cpuset/{,"$CGROUP/"}"cpuset.$key"; done
  fi
}

mount_state() {
  mkdir -p /var/lib/{kubelet,cni} "$NODE_DIR/kubelet"
  # On disk: in a tmpfs, what a pod writes to an emptyDir would count against its memory limit.
  mount --bind "$NODE_DIR/kubelet" /var/lib/kubelet
  mount -t tmpfs tmpfs /var/lib/cni
  # Pod logs outlive the cluster, to be read after a failed test.
  mkdir -p /var/log/pods "$LOG_DIR/pods"
  mount --bind "$LOG_DIR/pods" /var/log/pods
}

start_cluster_services() {
  render Corefile
  render dns-service.yaml
  daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false
  daemon coredns -conf "$NODE_DIR/Corefile"
  kubectl apply -f "$NODE_DIR/dns-service.yaml"
}

enable_pod_routing
shield_host_sysctls
mount_state
for template in containerd.toml cni/10-bridge.conflist kubelet.yaml; do render "$template"; done
# Further nodes inherit the processors and share the cgroup.
if [[ $NODE_NAME == node1 ]]; then
  report_cpus 32
  create_cgroup
  start_cluster_services
fi

daemon containerd --config "$NODE_DIR/containerd.toml"
await 60 containerd ctr version
daemon kubelet --config "$NODE_DIR/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$NODE_IP"
daemon kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr "$ALL_PODS_CIDR" --conntrack-max-per-core 0 \
  --oom-score-adj 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
# A node that has just crashed is still Ready, so ask its kubelet too.
await 120 "the kubelet" kubectl get --raw "/api/v1/nodes/$NODE_NAME/proxy/healthz"
await 120 "the node" kubectl wait --for condition=Ready "node/$NODE_NAME" --timeout 1s
