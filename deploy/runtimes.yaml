# The runtimes that `heliostat crds --apply` creates, under the names that the `kubeflow` SDK uses.
# It never changes one that exists.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: torch-distributed
  labels: {trainer.kubeflow.org/framework: torch}
spec:
  mlPolicy: {numNodes: 1, torch: {}}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
                      env: [{name: PYTHONUNBUFFERED, value: "1"}]
                      # NCCL and data loaders need more than the default of 64 MiB.
                      volumeMounts: [{name: shared-memory, mountPath: /dev/shm}]
                  volumes: [{name: shared-memory, emptyDir: {medium: Memory}}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: jax-distributed
  labels: {trainer.kubeflow.org/framework: jax}
spec:
  mlPolicy: {numNodes: 1, jax: {}}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: nvcr.io/nvidia/jax:25.10-py3
                      env: [{name: PYTHONUNBUFFERED, value: "1"}]
                      volumeMounts: [{name: shared-memory, mountPath: /dev/shm}]
                  volumes: [{name: shared-memory, emptyDir: {medium: Memory}}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: xgboost-distributed
  labels: {trainer.kubeflow.org/framework: xgboost}
spec:
  mlPolicy: {numNodes: 1, xgboost: {}}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: ghcr.io/kubeflow/trainer/xgboost-runtime:v2.3.0
                      env: [{name: PYTHONUNBUFFERED, value: "1"}]
                      volumeMounts: [{name: shared-memory, mountPath: /dev/shm}]
                  volumes: [{name: shared-memory, emptyDir: {medium: Memory}}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: deepspeed-distributed
  labels: {trainer.kubeflow.org/framework: deepspeed}
spec:
  mlPolicy:
    numNodes: 1
    mpi: {runLauncherAsNode: true, sshAuthMountPath: /home/mpiuser/.ssh}
  template:
    spec:
      successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
      replicatedJobs:
        - name: node
          template:
            spec:
              template:
                spec:
                  securityContext: &mpiuser {runAsUser: 1000, fsGroup: 1000}
                  containers:
                    - name: node
                      image: &image ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.3.0
                      command: [/usr/sbin/sshd, -De, -f, /home/mpiuser/.sshd_config]
                      readinessProbe: {tcpSocket: {port: 2222}, periodSeconds: 2}
                      volumeMounts: &mounts [{name: shared-memory, mountPath: /dev/shm}]
                  volumes: &volumes [{name: shared-memory, emptyDir: {medium: Memory}}]
        - name: launcher
          dependsOn: [{name: node, status: Ready}]
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  securityContext: *mpiuser
                  containers: [{name: node, image: *image, volumeMounts: *mounts}]
                  volumes: *volumes
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: mlx-distributed
  labels: {trainer.kubeflow.org/framework: mlx}
spec:
  mlPolicy:
    numNodes: 1
    mpi: {runLauncherAsNode: true, sshAuthMountPath: /home/mpiuser/.ssh}
  template:
    spec:
      successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
      replicatedJobs:
        - name: node
          template:
            spec:
              template:
                spec:
                  securityContext: &mpiuser {runAsUser: 1000, fsGroup: 1000}
                  containers:
                    - name: node
                      image: &image ghcr.io/kubeflow/trainer/mlx-runtime:v2.3.0
                      command: [/usr/sbin/sshd, -De, -f, /home/mpiuser/.sshd_config]
                      readinessProbe: {tcpSocket: {port: 2222}, periodSeconds: 2}
                      volumeMounts: &mounts [{name: shared-memory, mountPath: /dev/shm}]
                  volumes: &volumes [{name: shared-memory, emptyDir: {medium: Memory}}]
        - name: launcher
          dependsOn: [{name: node, status: Ready}]
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  securityContext: *mpiuser
                  containers: [{name: node, image: *image, volumeMounts: *mounts}]
                  volumes: *volumes
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: torchtune-llama3.2-1b
  labels: {trainer.kubeflow.org/framework: torchtune}
spec:
  mlPolicy: {numNodes: 1, torch: {}}
  template:
    spec:
      volumeClaimPolicies:
        - templates:
            - metadata: {name: initializer}
              spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
      replicatedJobs:
        - name: dataset-initializer
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}
            spec:
              template:
                spec:
                  containers:
                    - name: dataset-initializer
                      image: ghcr.io/kubeflow/trainer/dataset-initializer:v2.3.0
                      env: [{name: STORAGE_URI, value: "hf://tatsu-lab/alpaca"}]
                      volumeMounts: [&workspace {name: initializer, mountPath: /workspace}]
        - name: model-initializer
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: model-initializer}
            spec:
              template:
                spec:
                  containers:
                    - name: model-initializer
                      image: ghcr.io/kubeflow/trainer/model-initializer:v2.3.0
                      env: [{name: STORAGE_URI, value: "hf://meta-llama/Llama-3.2-1B-Instruct"}]
                      volumeMounts: [*workspace]
        - name: node
          dependsOn: [{name: dataset-initializer, status: Complete}, {name: model-initializer, status: Complete}]
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: ghcr.io/kubeflow/trainer/torchtune-trainer:v2.3.0
                      command:
                        - tune
                        - run
                        - --rdzv_endpoint=localhost:29500
                        - full_finetune_distributed
                        - --config
                        - llama3_2/1B_full
                        - checkpointer.checkpoint_dir=/workspace/model
                        - tokenizer.path=/workspace/model/original/tokenizer.model
                        - dataset=torchtune.datasets.instruct_dataset
                        - dataset.source=parquet
                        - dataset.data_dir=/workspace/dataset/data
                        - output_dir=/workspace/output
                      resources: {limits: {nvidia.com/gpu: 2}}
                      volumeMounts: [*workspace, {name: shared-memory, mountPath: /dev/shm}]
                  volumes: [{name: shared-memory, emptyDir: {medium: Memory}}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: torchtune-llama3.2-3b
  labels: {trainer.kubeflow.org/framework: torchtune}
spec:
  mlPolicy: {numNodes: 1, torch: {}}
  template:
    spec:
      volumeClaimPolicies:
        - templates:
            - metadata: {name: initializer}
              spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
      replicatedJobs:
        - name: dataset-initializer
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}
            spec:
              template:
                spec:
                  containers:
                    - name: dataset-initializer
                      image: ghcr.io/kubeflow/trainer/dataset-initializer:v2.3.0
                      env: [{name: STORAGE_URI, value: "hf://tatsu-lab/alpaca"}]
                      volumeMounts: [&workspace {name: initializer, mountPath: /workspace}]
        - name: model-initializer
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: model-initializer}
            spec:
              template:
                spec:
                  containers:
                    - name: model-initializer
                      image: ghcr.io/kubeflow/trainer/model-initializer:v2.3.0
                      env: [{name: STORAGE_URI, value: "hf://meta-llama/Llama-3.2-3B-Instruct"}]
                      volumeMounts: [*workspace]
        - name: node
          dependsOn: [{name: dataset-initializer, status: Complete}, {name: model-initializer, status: Complete}]
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: ghcr.io/kubeflow/trainer/torchtune-trainer:v2.3.0
                      command:
                        - tune
                        - run
                        - --rdzv_endpoint=localhost:29500
                        - full_finetune_distributed
                        - --config
                        - llama3_2/3B_full
                        - checkpointer.checkpoint_dir=/workspace/model
                        - tokenizer.path=/workspace/model/original/tokenizer.model
                        - dataset=torchtune.datasets.instruct_dataset
                        - dataset.source=parquet
                        - dataset.data_dir=/workspace/dataset/data
                        - output_dir=/workspace/output
                      resources: {limits: {nvidia.com/gpu: 2}}
                      volumeMounts: [*workspace, {name: shared-memory, mountPath: /dev/shm}]
                  volumes: [{name: shared-memory, emptyDir: {medium: Memory}}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: torchtune-qwen2.5-1.5b
  labels: {trainer.kubeflow.org/framework: torchtune}
spec:
  mlPolicy: {numNodes: 1, torch: {}}
  template:
    spec:
      volumeClaimPolicies:
        - templates:
            - metadata: {name: initializer}
              spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
      replicatedJobs:
        - name: dataset-initializer
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}
            spec:
              template:
                spec:
                  containers:
                    - name: dataset-initializer
                      image: ghcr.io/kubeflow/trainer/dataset-initializer:v2.3.0
                      env: [{name: STORAGE_URI, value: "hf://tatsu-lab/alpaca"}]
                      volumeMounts: [&workspace {name: initializer, mountPath: /workspace}]
        - name: model-initializer
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: model-initializer}
            spec:
              template:
                spec:
                  containers:
                    - name: model-initializer
                      image: ghcr.io/kubeflow/trainer/model-initializer:v2.3.0
                      env: [{name: STORAGE_URI, value: "hf://Qwen/Qwen2.5-1.5B-Instruct"}]
                      volumeMounts: [*workspace]
        - name: node
          dependsOn: [{name: dataset-initializer, status: Complete}, {name: model-initializer, status: Complete}]
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: ghcr.io/kubeflow/trainer/torchtune-trainer:v2.3.0
                      command:
                        - tune
                        - run
                        - --rdzv_endpoint=localhost:29500
                        - full_finetune_distributed
                        - --config
                        - qwen2_5/1.5B_full
                        - checkpointer.checkpoint_dir=/workspace/model
                        - tokenizer.path=/workspace/model/vocab.json
                        - tokenizer.merges_file=/workspace/model/merges.txt
                        - dataset=torchtune.datasets.instruct_dataset
                        - dataset.source=parquet
                        - dataset.data_dir=/workspace/dataset/data
                        - output_dir=/workspace/output
                      resources: {limits: {nvidia.com/gpu: 2}}
                      volumeMounts: [*workspace, {name: shared-memory, mountPath: /dev/shm}]
                  volumes: [{name: shared-memory, emptyDir: {medium: Memory}}]
