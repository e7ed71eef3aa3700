# Two ranks fit one line. One sees the slope 1 and the other 2, so together they learn 1.5.
# The image is the local cluster's. Elsewhere, name one with Open MPI and mpi4py.
# For the result:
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
    # The workers have no log worth keeping.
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
