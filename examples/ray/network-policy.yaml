# Blocks all incoming traffic, except between the cluster's pods and from the operator's namespace to the dashboard.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: isolated
spec:
  rayVersion: 2.55.1
  networkPolicy:
    mode: DenyAllIngress
    head:
      ingressRules:
        - from:
            - namespaceSelector:
                matchLabels: { kubernetes.io/metadata.name: heliostat-system }
          ports:
            - port: 8265
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.55.1
            resources:
              requests: { cpu: 500m, memory: 2Gi }
              limits: { memory: 3Gi }
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      rayStartParams:
        num-cpus: "1"
      template:
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.55.1
              resources:
                requests: { cpu: 250m, memory: 512Mi }
                limits: { memory: 1Gi }
