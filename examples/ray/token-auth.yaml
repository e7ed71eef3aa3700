# Ray rejects requests that lack the cluster's token. To read the token:
#   kubectl get secret guarded -o go-template='{{.data.auth_token | base64decode}}'
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: guarded
spec:
  rayVersion: 2.55.1
  authOptions:
    mode: token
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
