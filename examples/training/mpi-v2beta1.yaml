# Two workers with two ranks each sum their ranks over SSH. Needs a cluster that serves MPIJob v2beta1.
# The image exists only in the project's local test cluster. docs/training.md says what another image needs.
# To see the result:
#   heliostat logs mpijob/mpi-sum
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: mpi-sum
spec:
  slotsPerWorker: 2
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
              image: lab/openmpi-ssh:4.1
              command: [mpirun, --allow-run-as-root, --bind-to, none, /usr/bin/python3]
              args:
                - -c
                - |
                  from mpi4py import MPI
                  world = MPI.COMM_WORLD
                  total = world.allreduce(world.rank + 1)
                  print(f"rank {world.rank} of {world.size} has the sum {total} on {MPI.Get_processor_name()}")
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 1Gi}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            # Without a command, a worker runs sshd.
            - name: mpi
              image: lab/openmpi-ssh:4.1
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 1Gi}
