# Two ranks train a linear model. One rank's data has slope 1 and the other's has slope 2, so together they learn 1.5.
# The image exists only in the project's local test cluster. Elsewhere, use an image with Open MPI and mpi4py.
# To see the result:
#   kubectl logs mpi-allreduce-launcher
apiVersion: v1
kind: ConfigMap
metadata:
  name: mpi-allreduce
data:
  train.py: |
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    points = [(x / 32, (world.rank + 1) * x / 32) for x in range(-32, 33)]

    slope = 0.0
    for _ in range(50):
        gradient = sum(2 * (slope * x - y) * x for x, y in points) / len(points)
        slope -= 0.5 * world.allreduce(gradient) / world.size
    print(f"rank {world.rank} of {world.size} learned the slope {slope:.3f} on {MPI.Get_processor_name()}")
---
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  name: mpi-allreduce
spec:
  runPolicy:
    # Delete the workers when the job ends. All output is in the launcher's log.
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: mpi
              image: lab/openmpi:4.1
              command: [mpirun, --allow-run-as-root, --bind-to, none, /usr/bin/python3, /code/train.py]
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - name: code
              configMap: {name: mpi-allreduce}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: mpi
              image: lab/openmpi:4.1
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - name: code
              configMap: {name: mpi-allreduce}
