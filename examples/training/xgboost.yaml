# Two ranks train a linear model. One rank's data has slope 1 and the other's has slope 2, so together they learn 1.5.
# The image exists only in the project's local test cluster. Elsewhere, use an image with XGBoost 3.
# To see the result:
#   kubectl logs xgboost-trees-master-0
apiVersion: v1
kind: ConfigMap
metadata:
  name: xgboost-trees
data:
  train.py: |
    import os
    import socket
    import time

    import numpy as np
    import xgboost as xgb
    from xgboost.tracker import RabitTracker


    def address_of(host: str) -> str:
        """A pod's name resolves only once the pod runs."""
        while True:
            try:
                return socket.gethostbyname(host)
            except socket.gaierror:
                time.sleep(1)


    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    master, port = address_of(os.environ["MASTER_ADDR"]), int(os.environ["MASTER_PORT"])
    if rank == 0:
        tracker = RabitTracker(n_workers=size, host_ip=master, port=port, sortby="task")
        tracker.start()

    with xgb.collective.CommunicatorContext(
        dmlc_tracker_uri=master, dmlc_tracker_port=port, dmlc_task_id=str(rank), dmlc_retry=30
    ):
        x = np.tile([0.0, 1.0], 32).reshape(-1, 1)
        data = xgb.DMatrix(x, label=(rank + 1) * x)
        at_zero, at_one = xgb.train({"nthread": 1}, data, num_boost_round=50).predict(data)[:2]
    print(f"rank {rank} of {size} learned the slope {at_one - at_zero:.3f}")
    if rank == 0:
        tracker.wait_for()
---
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: xgboost-trees
spec:
  xgbReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          containers:
            - name: xgboost
              image: lab/xgboost:3.0.2
              command: [python, /code/train.py]
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - name: code
              configMap: {name: xgboost-trees}
    Worker:
      replicas: 1
      template: *pod
