"""Drives a TrainJob through the `kubeflow` SDK, from inside the cluster."""

from kubeflow.trainer import CustomTrainer, TrainerClient


def train(scale):
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    total = torch.tensor(scale * (dist.get_rank() + 1))
    dist.all_reduce(total)
    print(f"the sum is {total.item()}")
    dist.destroy_process_group()


client = TrainerClient()
print("runtimes:", *sorted(runtime.name for runtime in client.list_runtimes()))
name = client.train(trainer=CustomTrainer(func=train, func_args={"scale": 10}, num_nodes=2))
client.wait_for_job_status(name, status={"Running", "Complete"}, polling_interval=1)
print(*client.get_job_logs(name, follow=True), sep="\n")
job = client.wait_for_job_status(name, polling_interval=1)
print(job.status, *sorted(step.name for step in job.steps))
client.delete_job(name)
