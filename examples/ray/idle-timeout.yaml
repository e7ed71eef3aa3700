# The operator suspends this cluster after half an hour without work. To resume it:
#   kubectl patch raycluster notebook --type=merge -p '{"spec": {"suspend": false}}'
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: notebook
  annotations:
    heliostat.dev/idle-timeout: 30m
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
