//! The examples that the demo can run.

use crate::image::frameworks::PYTORCH;
use crate::image::workload::{RAY, Recipe};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Choice {
    /// A RayJob counts primes on two workers
    Ray,
    /// A PyTorchJob trains a model on three ranks
    Pytorch,
    /// A TrainJob trains a model on two nodes
    Trainjob,
    /// A RayService is edited and upgraded under a stream of requests
    Serve,
}

pub struct Example {
    pub manifest: &'static str,
    pub kind: &'static str,
    pub name: &'static str,
    /// The argument of `kubectl logs` that shows the result.
    pub log: &'static str,
    pub image: &'static Recipe,
}

/// What `--break node` runs in place of the PyTorch example.
pub const RESUMABLE: Example = Example {
    manifest: "examples/training/resumable-pytorch.yaml",
    kind: "PyTorchJob",
    name: "resumable",
    log: "resumable-master-0",
    image: &PYTORCH,
};

/// What `--break hang` runs in place of the PyTorch example.
pub const HANGING: Example = Example {
    manifest: "examples/training/hanging-pytorch.yaml",
    kind: "PyTorchJob",
    name: "hanging",
    log: "hanging-master-0",
    image: &PYTORCH,
};

impl Choice {
    pub fn example(self) -> &'static Example {
        match self {
            Choice::Ray => &Example {
                manifest: "examples/ray-job.yaml",
                kind: "RayJob",
                name: "count-primes",
                log: "job/count-primes",
                image: &RAY,
            },
            Choice::Pytorch => &Example {
                manifest: "examples/training/pytorch.yaml",
                kind: "PyTorchJob",
                name: "pytorch-ddp",
                log: "pytorch-ddp-master-0",
                image: &PYTORCH,
            },
            Choice::Trainjob => &Example {
                manifest: "examples/training/trainjob.yaml",
                kind: "TrainJob",
                name: "trainjob-ddp",
                log: "--selector=jobset.sigs.k8s.io/jobset-name=trainjob-ddp",
                image: &PYTORCH,
            },
            Choice::Serve => &Example {
                manifest: "examples/ray-service.yaml",
                kind: "RayService",
                name: "greeter",
                log: "service/greeter-head-svc",
                image: &RAY,
            },
        }
    }
}
