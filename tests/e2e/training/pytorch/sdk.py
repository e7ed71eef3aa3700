"""Uses the kubeflow-training SDK as its documentation does."""

import sys

from kubeflow.training import TrainingClient

NAME = "from-function"


def train():
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    total = torch.tensor(dist.get_rank() + 1)
    dist.all_reduce(total)
    print(f"the sum over {dist.get_world_size()} ranks is {total.item()}")
    dist.destroy_process_group()


client = TrainingClient()
client.create_job(name=NAME, train_func=train, base_image=sys.argv[1], num_workers=2, num_procs_per_worker=1)
client.wait_for_job_conditions(NAME, polling_interval=1)
logs, _ = client.get_job_logs(NAME)
for pod, log in logs.items():
    for line in log.splitlines():
        print(f"{pod} says: {line}")
is_not_done = client.is_job_running(NAME) or client.is_job_restarting(NAME) or client.is_job_failed(NAME)
print(
    f"created and succeeded: {client.is_job_created(NAME)} {client.is_job_succeeded(NAME)};",
    f"running, restarting or failed: {is_not_done}",
)
