# Stores the cluster's state in Redis, so that detached actors survive the loss of the head. This Redis has no
# persistence and no password: use your own in production.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
spec:
  selector:
    matchLabels: { app: redis }
  template:
    metadata:
      labels: { app: redis }
    spec:
      containers:
        - name: redis
          image: redis:7
          command: [redis-server, --protected-mode, "no"]
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: { app: redis }
  ports:
    - port: 6379
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: durable
spec:
  rayVersion: 2.55.1
  gcsFaultToleranceOptions:
    redisAddress: redis:6379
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
