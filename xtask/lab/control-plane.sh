#!/usr/bin/env bash
# Starts etcd, the API server and the controller manager.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${0%/*}/common.sh"

render kubeadm.yaml
render audit.yaml
kubeadm init phase certs all --config "$CLUSTER_DIR/kubeadm.yaml"
kubeadm init phase kubeconfig super-admin --config "$CLUSTER_DIR/kubeadm.yaml" --kubeconfig-dir "$CLUSTER_DIR"
mv "$CLUSTER_DIR/super-admin.conf" "$KUBECONFIG"

daemon etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
  --advertise-client-urls http://127.0.0.1:2379 --quota-backend-bytes $((4 << 30))

# SizeBasedListCostEstimate needs a newer etcd than Debian 12 has.
returning_daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$CONTROL_PLANE_IP" \
  --service-cluster-ip-range "$SERVICE_CIDR" --authorization-mode Node,RBAC --allow-privileged \
  --enable-admission-plugins OwnerReferencesPermissionEnforcement \
  --feature-gates SizeBasedListCostEstimate=false --delete-collection-workers 8 \
  --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" --client-ca-file "$PKI/ca.crt" \
  --kubelet-client-certificate "$PKI/apiserver-kubelet-client.crt" \
  --kubelet-client-key "$PKI/apiserver-kubelet-client.key" --kubelet-preferred-address-types InternalIP \
  --service-account-key-file "$PKI/sa.pub" --service-account-signing-key-file "$PKI/sa.key" \
  --service-account-issuer https://kubernetes.default.svc.cluster.local \
  --audit-policy-file "$CLUSTER_DIR/audit.yaml" --audit-log-path "$CLUSTER_DIR/log/audit.log"
await 120 "the API server" kubectl get --raw /readyz
kubectl create clusterrolebinding apiserver-to-kubelet --clusterrole system:kubelet-api-admin \
  --user kube-apiserver-kubelet-client

# By default it would delete the ended pods beyond 12,500, which a benchmark counts.
returning_daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false \
  --terminated-pod-gc-threshold 0 \
  --root-ca-file "$PKI/ca.crt" --service-account-private-key-file "$PKI/sa.key" --kube-api-qps 200 --kube-api-burst 400
