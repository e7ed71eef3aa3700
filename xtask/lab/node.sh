#!/usr/bin/env bash
# Starts the scheduler, containerd, the kubelet, kube-proxy and CoreDNS.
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
  mkdir -p /var/lib/{kubelet,cni} "$CLUSTER_DIR/kubelet"
  # On disk: in a tmpfs, what a pod writes to an emptyDir would count against its memory limit.
  mount --bind "$CLUSTER_DIR/kubelet" /var/lib/kubelet
  mount -t tmpfs tmpfs /var/lib/cni
  # Pod logs outlive the cluster, to be read after a failed test.
  mkdir -p /var/log/pods "$CLUSTER_DIR/log/pods"
  mount --bind "$CLUSTER_DIR/log/pods" /var/log/pods
}

enable_pod_routing
shield_host_sysctls
report_cpus 32
create_cgroup
mount_state
for template in containerd.toml cni/10-bridge.conflist kubelet.yaml Corefile dns-service.yaml; do
  render "$template"
done

daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false
daemon containerd --config "$CLUSTER_DIR/containerd.toml"
await 60 containerd ctr version
daemon kubelet --config "$CLUSTER_DIR/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$NODE_IP"
daemon kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr "$POD_CIDR" --conntrack-max-per-core 0 \
  --oom-score-adj 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
daemon coredns -conf "$CLUSTER_DIR/Corefile"
kubectl apply -f "$CLUSTER_DIR/dns-service.yaml"
await 120 "the node" kubectl wait --for condition=Ready node/node1 --timeout 1s
