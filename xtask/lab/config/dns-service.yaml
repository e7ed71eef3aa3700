# CoreDNS runs on the node, not in a pod, so its endpoint is given here.
apiVersion: v1
kind: Service
metadata:
  name: kube-dns
  namespace: kube-system
  labels: { k8s-app: kube-dns }
spec:
  clusterIP: ${DNS_IP}
  ports: [{ name: dns, port: 53, protocol: UDP }, { name: dns-tcp, port: 53 }]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: kube-dns
  namespace: kube-system
  labels: { kubernetes.io/service-name: kube-dns }
addressType: IPv4
endpoints:
  - addresses:
      - ${CONTROL_PLANE_IP}
ports: [{ name: dns, port: 53, protocol: UDP }, { name: dns-tcp, port: 53 }]
