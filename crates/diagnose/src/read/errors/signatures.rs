//! What PyTorch, gloo, NCCL, CUDA, JAX, TensorFlow and Open MPI print when a rank fails.

use crate::read::mentions;

/// Why a program ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    /// An exception or an exit that has no class.
    #[default]
    Other,
    Hardware,
    /// The node's driver does not fit the image's CUDA.
    Driver,
    GpuMemory,
    SharedMemory,
    HostMemory,
    /// By SIGKILL, which the kernel sends when memory runs out.
    Killed,
    Disk,
    MissingModule,
    Interface,
    Mismatch,
    Rendezvous,
    Timeout,
    LostPeer,
}

impl Fault {
    /// Whether the rank may only have waited for another rank, or lost it.
    pub fn is_secondhand(self) -> bool {
        matches!(self, Fault::Rendezvous | Fault::Timeout | Fault::LostPeer)
    }
}

pub const NO_MODULE: &str = "No module named ";

/// A line has the fault if it contains all of the phrases. Earlier rows win.
pub const SIGNATURES: &[(Fault, &[&str])] = &[
    (Fault::Hardware, &["uncorrectable ECC error encountered"]),
    (Fault::Hardware, &["uncorrectable NVLink error detected"]),
    (Fault::Hardware, &["system not yet initialized"]),
    (Fault::Hardware, &["GPU is lost"]),
    (Fault::Driver, &["Driver/library version mismatch"]),
    (Fault::Driver, &["CUDA driver version is insufficient"]),
    (Fault::Driver, &["The NVIDIA driver on your system is too old"]),
    (Fault::Driver, &["unsupported display driver / cuda driver combination"]),
    (Fault::Driver, &["forward compatibility was attempted on non supported HW"]),
    (Fault::SharedMemory, &["insufficient shared memory"]),
    (Fault::SharedMemory, &["Bus error"]),
    (Fault::SharedMemory, &["SIGBUS"]),
    (Fault::SharedMemory, &["unable to write to file </torch_"]),
    (Fault::SharedMemory, &["unable to allocate shared memory(shm)"]),
    (Fault::SharedMemory, &["Error while creating shared memory segment"]),
    (Fault::SharedMemory, &["exceeds /dev/shm size"]),
    (Fault::SharedMemory, &["/dev/shm", "No space left"]),
    (Fault::HostMemory, &["OOM when allocating tensor", "device:CPU"]),
    (Fault::GpuMemory, &["OOM when allocating tensor"]),
    (Fault::GpuMemory, &["CUDA out of memory."]),
    (Fault::GpuMemory, &["HIP out of memory."]),
    (Fault::GpuMemory, &["CUDA error: out of memory"]),
    (Fault::GpuMemory, &["CUBLAS_STATUS_ALLOC_FAILED"]),
    (Fault::GpuMemory, &["Cuda failure", "'out of memory'"]),
    (Fault::GpuMemory, &["RESOURCE_EXHAUSTED: Out of memory while trying to allocate"]),
    (Fault::GpuMemory, &["RESOURCE_EXHAUSTED: Failed to allocate request for"]),
    (Fault::HostMemory, &["DefaultCPUAllocator: can't allocate memory"]),
    (Fault::HostMemory, &["Unable to allocate", "for an array with shape"]),
    (Fault::HostMemory, &["std::bad_alloc"]),
    (Fault::HostMemory, &["RESOURCE_EXHAUSTED: Out of memory allocating"]),
    (Fault::Killed, &["is killed by signal: Killed"]),
    (Fault::Disk, &["No space left on device"]),
    (Fault::Disk, &["Disk quota exceeded"]),
    (Fault::Disk, &["PytorchStreamWriter failed writing file"]),
    (Fault::Disk, &["inline_container.cc", "unexpected pos"]),
    (Fault::MissingModule, &[NO_MODULE]),
    (Fault::Interface, &["Unable to find address for"]),
    (Fault::Interface, &["Unable to find interface for"]),
    (Fault::Interface, &["no socket interface found"]),
    (Fault::Interface, &["NET/Socket : no interface found"]),
    (Fault::Interface, &["socketStartConnect", "Network is unreachable"]),
    (Fault::Interface, &["socketPollConnect", "Network is unreachable"]),
    (Fault::Interface, &["connectFullMesh failed", "remote=[127."]),
    (Fault::Mismatch, &["Detected mismatch between collectives on ranks"]),
    (Fault::Mismatch, &["DDP expects same model across all ranks"]),
    (Fault::Mismatch, &["of the same param in process 0"]),
    (Fault::Mismatch, &["op.preamble.length <= op.nbytes"]),
    (Fault::Mismatch, &["message truncated : receiving"]),
    (Fault::Mismatch, &["collective mismatch error"]),
    (Fault::Mismatch, &["Shape mismatch in the collective instance"]),
    (Fault::Rendezvous, &["seconds waiting for clients"]),
    (Fault::Rendezvous, &["Timed out initializing process group in store based barrier"]),
    (Fault::Rendezvous, &["rendezvous.api.RendezvousTimeoutError"]),
    (Fault::Rendezvous, &["DistNetworkError: The client socket has timed out"]),
    (Fault::Rendezvous, &["wait timeout after ", "keys: "]),
    (Fault::Rendezvous, &["Wait_for_all_tasks_to_register"]),
    (Fault::Timeout, &["Watchdog caught collective operation timeout"]),
    (Fault::Timeout, &["watchdog got stuck for"]),
    (Fault::Timeout, &["Timed out waiting", "operation to complete"]),
    (Fault::Timeout, &["failed to pass monitoredBarrier"]),
    (Fault::Timeout, &["Barrier timed out."]),
    (Fault::Timeout, &["Collective has timed out"]),
    (Fault::LostPeer, &["onnection closed by peer"]),
    (Fault::LostPeer, &["Connection closed by remote peer"]),
    (Fault::LostPeer, &["onnection reset by peer"]),
    (Fault::LostPeer, &["Broken pipe"]),
    (Fault::LostPeer, &["connectFullMesh failed"]),
    (Fault::LostPeer, &["successfully reached monitoredBarrier"]),
    (Fault::LostPeer, &["remote process exited"]),
    (Fault::LostPeer, &["DistNetworkError"]),
    (Fault::LostPeer, &["DistStoreError"]),
    (Fault::LostPeer, &["RendezvousConnectionError"]),
    (Fault::LostPeer, &["Socket closed"]),
    (Fault::LostPeer, &["UnavailableError"]),
    (Fault::LostPeer, &["lost communication with"]),
    (Fault::LostPeer, &["another task died"]),
    (Fault::LostPeer, &["detected fatal errors"]),
];

/// Lines with these phrases are printed by healthy programs too, whatever else they contain.
const HARMLESS: [&str; 3] = ["NCCL INFO", "CUDA initialization: ", "inotify"];

/// How Python's own sockets report an error. The frameworks connect their ranks in native code.
const PYTHON_SOCKET: [&str; 3] = ["[Errno ", "ConnectionResetError(", "BrokenPipeError("];

/// The first row of the table that one of these lines matches, and that line.
pub fn find<'a>(lines: &[&'a str]) -> Option<(Fault, &'a str)> {
    SIGNATURES.iter().find_map(|(fault, phrases)| {
        let matches = |line: &&&str| {
            phrases.iter().all(|phrase| line.contains(phrase))
                && !mentions(line, &HARMLESS)
                && !(*fault == Fault::LostPeer && mentions(line, &PYTHON_SOCKET))
        };
        Some((*fault, *lines.iter().find(matches)?))
    })
}
