# A small, long-lived Ray cluster. To reach its dashboard on http://localhost:8265:
#   kubectl port-forward service/small-head-svc 8265
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: small
spec:
  rayVersion: 2.55.1
  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # keeps tasks off the head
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
      replicas: 1
      minReplicas: 0
      maxReplicas: 4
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
