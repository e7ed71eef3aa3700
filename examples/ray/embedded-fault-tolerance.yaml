# Fault tolerance without Redis: stores the cluster's state on a PersistentVolumeClaim of the default StorageClass.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: embedded
spec:
  rayVersion: 2.61.0
  gcsFaultToleranceOptions:
    backend: rocksdb
    storage:
      size: 1Gi
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.61.0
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
              image: rayproject/ray:2.61.0
              resources:
                requests: { cpu: 250m, memory: 512Mi }
                limits: { memory: 1Gi }
