# Runs at 03:00 in Paris. A job that succeeds is deleted after a day.
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: nightly
spec:
  schedule: 0 3 * * *
  timeZone: Europe/Paris
  jobTemplate:
    entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
    deletionStrategy:
      deletionRules:
        - { policy: DeleteCluster, condition: { jobDeploymentStatus: Failed } }
        - { policy: DeleteCluster, condition: { jobStatus: SUCCEEDED } }
        - { policy: DeleteSelf, condition: { jobStatus: SUCCEEDED, ttlSeconds: 86400 } }
    rayClusterSpec:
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
