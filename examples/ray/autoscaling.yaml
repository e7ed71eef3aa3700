# Scales between zero and five workers on demand, and removes a worker that has been idle for a minute.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: autoscaled
spec:
  rayVersion: 2.55.1
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 60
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
      replicas: 0
      minReplicas: 0
      maxReplicas: 5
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
