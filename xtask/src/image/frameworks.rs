//! Images that only some tests need: CPU builds, as small as packages allow.
//!
//! Where a framework has an official image, ours takes its name, so that the examples run unchanged
//! on other clusters.

use super::workload::{DEBIAN, Recipe, Step};

pub const ALL: [&Recipe; 16] = [
    &PYTORCH,
    &TENSORFLOW,
    &XGBOOST,
    &JAX,
    &MPI,
    &MPI5,
    &MPI_SSH,
    &MPICH,
    &INTEL_MPI,
    &PADDLE,
    &MXNET,
    &SDK,
    &TRAINER_SDK,
    &NEWEST_RAY,
    &REDIS,
    &NSLOOKUP,
];

const fn recipe(id: &'static str, name: &'static str, steps: &'static [Step]) -> Recipe {
    Recipe { id, name, steps, command: &["bash"] }
}

/// From conda-forge, because PyPI's wheel pulls in gigabytes of CUDA.
pub const PYTORCH: Recipe = recipe(
    "pytorch",
    "pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime",
    &[
        DEBIAN,
        ("conda.sh", &["python=3.11", "pytorch-cpu=2.7.1", "libblas=*=*openblas"]),
        ("import.sh", &["torch._dynamo", "torch.distributed.run"]),
    ],
);

const TENSORFLOW: Recipe = recipe(
    "tensorflow",
    "tensorflow/tensorflow:2.19.0",
    &[DEBIAN, ("python.sh", &["tensorflow-cpu==2.19.0"])],
);

const XGBOOST: Recipe =
    recipe("xgboost", "lab/xgboost:3.0.2", &[DEBIAN, ("python.sh", &["xgboost-cpu==3.0.2"])]);

const JAX: Recipe = recipe("jax", "lab/jax:0.6.2", &[DEBIAN, ("python.sh", &["jax==0.6.2"])]);

const MPI: Recipe =
    recipe("mpi", "lab/openmpi:4.1", &[DEBIAN, ("apt.sh", &["openmpi-bin", "python3-mpi4py"])]);

const SSHD: Step = ("sshd.sh", &[]);

const MPI_SSH: Recipe = recipe(
    "mpi_ssh",
    "lab/openmpi-ssh:4.1",
    &[DEBIAN, ("apt.sh", &["openmpi-bin", "python3-mpi4py"]), SSHD],
);

/// From conda-forge, because Debian 12 has Open MPI 4, which uses a different runtime.
const MPI5: Recipe =
    recipe("mpi5", "lab/openmpi:5.0", &[DEBIAN, ("conda.sh", &["openmpi=5.0", "mpi4py"]), SSHD]);

/// From conda-forge, because Debian's mpi4py is built for Open MPI.
const MPICH: Recipe =
    recipe("mpich", "lab/mpich:4", &[DEBIAN, ("conda.sh", &["mpich=4", "mpi4py"]), SSHD]);

const INTEL_MPI: Recipe = recipe(
    "intel_mpi",
    "lab/intel-mpi:2021",
    &[DEBIAN, ("conda.sh", &["impi_rt=2021", "mpi4py"]), SSHD],
);

const PADDLE: Recipe = recipe(
    "paddle",
    "paddlepaddle/paddle:3.0.0",
    &[DEBIAN, ("python.sh", &["paddlepaddle==3.0.0"])],
);

/// MXNet's last release uses names that NumPy 1.24 removed.
const MXNET: Recipe = recipe(
    "mxnet",
    "lab/mxnet:1.9.1",
    &[DEBIAN, ("apt.sh", &["libquadmath0"]), ("python.sh", &["mxnet==1.9.1", "numpy<1.24"])],
);

const SDK: Recipe = recipe(
    "sdk",
    "lab/kubeflow-training:1.9",
    &[DEBIAN, ("python.sh", &["kubeflow-training==1.9.*"])],
);

const TRAINER_SDK: Recipe =
    recipe("trainer_sdk", "lab/kubeflow:0.5", &[DEBIAN, ("python.sh", &["kubeflow==0.5.*"])]);

const NEWEST_RAY: Recipe = recipe(
    "newest_ray",
    "rayproject/ray:2.61.0",
    &[DEBIAN, ("python.sh", &["ray[default]==2.61.0", "kubernetes"])],
);

const REDIS: Recipe = recipe("redis", "redis:7", &[DEBIAN, ("apt.sh", &["redis-server"])]);

/// Stands in for the image of the Training Operator's init container, which waits for the master.
pub const NSLOOKUP: Recipe = recipe("nslookup", "alpine:3.10", &[DEBIAN, ("nslookup.sh", &[])]);
