//! What a stack says of where a rank is.

use model::stacks::Frame;

use super::NAME_LIMIT;

/// What precedes the path of an installed module.
const LIBRARY_FOLDERS: [&str; 3] = ["/site-packages/", "/dist-packages/", "/lib/python"];
/// The modules in which a rank waits for the others. DistributedDataParallel does so in `backward`.
const COLLECTIVES: [&str; 6] = [
    "torch/distributed/distributed_c10d.py",
    "torch/autograd/__init__.py",
    "horovod/torch/mpi_ops.py",
    "jax/_src/distributed.py",
    "jax/experimental/multihost_utils.py",
    "xgboost/collective.py",
];

/// A copy of the innermost frames that is safe to print. The program chooses these names.
pub fn sanitized(frames: &[Frame], count: usize) -> Vec<Frame> {
    let clean = |frame: &Frame| Frame {
        file: text::line(&frame.file, NAME_LIMIT),
        line: frame.line,
        function: text::line(&frame.function, NAME_LIMIT),
    };
    frames.iter().take(count).map(clean).collect()
}

/// Such as `torch/nn/modules/module.py:1751 forward`.
pub fn describe(frame: &Frame) -> String {
    format!("{}:{} {}", in_library(frame).unwrap_or(&frame.file), frame.line, frame.function)
}

fn in_library(frame: &Frame) -> Option<&str> {
    let (folder, rest) =
        LIBRARY_FOLDERS.iter().find_map(|it| Some((*it, frame.file.rsplit_once(it)?.1)))?;
    // The standard library's folder ends with Python's version.
    if folder.ends_with('/') { Some(rest) } else { Some(rest.split_once('/')?.1) }
}

/// The innermost frame of the program's own code, or else the innermost frame.
pub fn in_program(frames: &[Frame]) -> Option<String> {
    let is_own = |it: &&Frame| in_library(it).is_none() && !it.file.starts_with("<frozen ");
    let Some(Frame { file, line, function }) = frames.iter().find(is_own) else {
        return frames.first().map(describe);
    };
    Some(format!("{}:{line} {function}", file.rsplit('/').next().unwrap_or(file)))
}

/// The collective operation that the program called, unless it has called back into the program.
pub fn collective(frames: &[Frame]) -> Option<String> {
    Some(frames.get(collective_index(frames)?)?.function.clone())
}

/// The frames by which ranks are grouped. Within one collective operation, each rank has its own
/// part to play.
pub fn down_to_collective(frames: &[Frame]) -> Vec<Frame> {
    let mut outer = frames.to_vec();
    if let Some(index) = collective_index(frames) {
        outer.drain(..index);
        outer[0].line = 0;
    }
    outer
}

fn collective_index(frames: &[Frame]) -> Option<usize> {
    let below_program = frames.iter().take_while(|frame| in_library(frame).is_some()).count();
    frames[..below_program]
        .iter()
        .rposition(|it| COLLECTIVES.iter().any(|file| it.file.ends_with(file)))
}

pub fn is_rendezvous(function: &str) -> bool {
    matches!(function, "init_process_group" | "initialize")
}
