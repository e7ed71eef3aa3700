# A runtime for Open MPI over SSH, and a TrainJob that uses it. The image needs mpirun, mpi4py, and ssh and sshd set
# up as docs/training.md says.
# To see the result:
#   heliostat logs trainjob/trainjob-mpi
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: openmpi
spec:
  mlPolicy:
    mpi: {runLauncherAsNode: true}
  template:
    spec:
      successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
      replicatedJobs:
        - name: node
          template:
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: lab/openmpi-ssh:4.1
                      command: [/usr/sbin/sshd, -De]
                      readinessProbe:
                        tcpSocket: {port: 2222}
                        periodSeconds: 2
        - name: launcher
          dependsOn:
            - {name: node, status: Ready}
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: lab/openmpi-ssh:4.1
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: trainjob-mpi
spec:
  runtimeRef: {kind: TrainingRuntime, name: openmpi}
  trainer:
    numNodes: 3
    command: [mpirun, --allow-run-as-root]
    args:
      - /usr/bin/python3
      - -c
      - |
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        print(f"rank {world.rank} of {world.size} has the sum {world.allreduce(world.rank + 1)}")
