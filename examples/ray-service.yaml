# Serves a greeting. To call it:
#   kubectl port-forward service/greeter-serve-svc 8000
#   curl localhost:8000
# Editing `greeting` updates the running application in place. Editing RELEASE starts an upgrade to a new cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
data:
  greeter.py: |
    import os

    from ray import serve


    @serve.deployment
    class Greeter:
        def reconfigure(self, config: dict[str, str]) -> None:
            self.greeting = config["greeting"]

        def __call__(self) -> str:
            return f"{self.greeting} from release {os.environ['RELEASE']}"


    app = Greeter.bind()
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: greeter
spec:
  serveConfigV2: |
    applications:
      - name: greeter
        import_path: greeter:app
        route_prefix: /
        deployments:
          - name: Greeter
            num_replicas: 1
            user_config:
              greeting: Hello
  # After an upgrade, keep the old cluster this long, so that it can finish its requests.
  rayClusterDeletionDelaySeconds: 15
  # No workers, so that two clusters fit on a small machine. In production, run Serve replicas in workerGroupSpecs.
  rayClusterConfig:
    rayVersion: 2.55.1
    headGroupSpec:
      rayStartParams:
        num-cpus: "1"
      template:
        spec:
          containers:
            - name: ray-head
              image: rayproject/ray:2.55.1
              env:
                - { name: RELEASE, value: "1" }
                - { name: PYTHONPATH, value: /opt/app }
              resources:
                requests: { cpu: 500m, memory: 2Gi }
                limits: { memory: 3Gi }
              volumeMounts:
                - { name: code, mountPath: /opt/app }
          volumes:
            - name: code
              configMap: { name: greeter }
