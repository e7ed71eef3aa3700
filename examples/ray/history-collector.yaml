# Uploads logs and events to a bucket, for Ray's history server. Set the image to your own build of the collector.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: recorded
spec:
  rayVersion: 2.55.1
  historyServerOptions:
    collectorOptions:
      image: registry.example/collector:1.7.0
      env:
        - { name: STORAGE_BACKEND, value: S3 }
        - { name: S3_REGION, value: eu-west-1 }
        - { name: S3_BUCKET, value: ray-history }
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
