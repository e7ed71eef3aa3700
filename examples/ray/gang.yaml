# Schedules all three pods or none. Needs a gang scheduler, named in the chart's batchScheduler.name.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: gang
  labels:
    ray.io/gang-scheduling-enabled: "true"
    volcano.sh/queue-name: default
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
