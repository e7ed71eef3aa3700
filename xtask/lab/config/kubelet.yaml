apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupRoot: /${CGROUP}
# Per-pod cgroups would be given the processors that node.sh invents.
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
# Root may lack CAP_SYS_RESOURCE.
featureGates: { KubeletInUserNamespace: true }
oomScoreAdj: 0
volumePluginDir: /run/volume-plugins
clusterDNS:
  - ${DNS_IP}
clusterDomain: cluster.local
resolvConf: ""
maxPods: 250
# A collected image could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: 100Mi }
authentication:
  x509:
    clientCAFile: ${PKI}/ca.crt
