# Edit a pod template and apply this file again. That group's pods are replaced one at a time, and running tasks get ten
# minutes to finish.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: rolling
  annotations:
    heliostat.dev/upgrade-strategy: RollingUpdate
    heliostat.dev/max-unavailable: "1"
    heliostat.dev/drain-timeout: 10m
spec:
  rayVersion: 2.55.1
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
