# The cluster starts suspended. Kueue resumes it once the queue has quota.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: queued
  labels:
    kueue.x-k8s.io/queue-name: team
spec:
  rayVersion: 2.55.1
  suspend: true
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
