# Spreads workers over nodes where possible, so that a node failure takes down few workers.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: spread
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
      replicas: 3
      rayStartParams:
        num-cpus: "1"
      template:
        spec:
          topologySpreadConstraints:
            - topologyKey: kubernetes.io/hostname
              maxSkew: 1
              whenUnsatisfiable: ScheduleAnyway # DoNotSchedule makes spreading mandatory
              labelSelector:
                matchLabels: { ray.io/cluster: spread, ray.io/node-type: worker }
          containers:
            - name: ray-worker
              image: rayproject/ray:2.55.1
              resources:
                requests: { cpu: 250m, memory: 512Mi }
                limits: { memory: 1Gi }
