apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: ${CONTROL_PLANE_IP}
nodeRegistration:
  name: node1
  criSocket: unix:///run/containerd/containerd.sock
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: heliostat
kubernetesVersion: v${KUBERNETES_VERSION}
certificatesDir: ${PKI}
encryptionAlgorithm: ECDSA-P256
networking:
  serviceSubnet: ${SERVICE_CIDR}
