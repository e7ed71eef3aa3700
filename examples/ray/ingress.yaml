# Exposes the dashboard through an Ingress, or a Route on OpenShift. Anyone who can use the dashboard can run code, so
# this cluster requires a token.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: exposed
spec:
  rayVersion: 2.55.1
  authOptions:
    mode: token
  headGroupSpec:
    enableIngress: true
    ingressOptions:
      host: ray.example.com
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
