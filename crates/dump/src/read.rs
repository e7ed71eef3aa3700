//! Reads processes from `/proc` and from their memory. No process is paused or signalled, and no
//! variable or command line is read.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use model::stacks::{Frame, Related};
use procfs::process::{self, MMapPath};
use procfs::{ProcError, ProcResult};
use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy};

const MOST_PROCESSES: usize = 512;
/// Reading the memory of a process that is stuck in the kernel can block.
const STUCK_DEADLINE: Duration = Duration::from_secs(5);
/// Generous, because the container gets little CPU beside a busy rank.
const DEADLINE: Duration = Duration::from_secs(45);
/// A process that is running may change its stack during a read.
const TRIES: usize = 5;
/// What torchrun, MPI launchers, and the operator for JAX and Paddle call a process's rank.
const RANK_VARIABLES: [&str; 6] =
    ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "RANK", "PROCESS_ID", "PADDLE_TRAINER_ID"];

#[derive(Default)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub command: String,
    pub state: &'static str,
    pub python: Option<Python>,
    /// Why it is not known whether the process runs Python, or where it is.
    pub error: Option<String>,
}

#[derive(Default)]
pub struct Python {
    pub rank: Option<u32>,
    pub local_rank: Option<u32>,
    pub main_thread: Vec<Frame>,
    pub other_threads: Vec<Related>,
}

pub fn processes(container_id: Option<&str>) -> ProcResult<Vec<Process>> {
    let is_wanted = |process: &process::Process| {
        let is_in =
            |id| process.cgroups().is_ok_and(|all| all.0.iter().any(|it| it.pathname.contains(id)));
        process.pid as u32 != std::process::id() && container_id.is_none_or(is_in)
    };
    let deadline = Instant::now() + DEADLINE;
    let read = |process: process::Process| {
        let stat = process.stat().ok()?;
        let limit = if stat.state == 'D' { STUCK_DEADLINE } else { DEADLINE };
        let time_left = deadline.saturating_duration_since(Instant::now()).min(limit);
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(python(&process).map_err(|error| describe(&error))));
        let (python, error) = match receiver.recv_timeout(time_left) {
            Ok(Ok(python)) => (python, None),
            // A zombie has no memory.
            _ if stat.state == 'Z' => (None, None),
            Ok(Err(error)) => (None, Some(error)),
            Err(_) => (None, Some("a process's memory could not be read in time".to_owned())),
        };
        let (pid, parent, state) = (stat.pid, stat.ppid, state_name(stat.state));
        Some(Process { pid, parent, command: stat.comm, state, python, error })
    };
    let all = process::all_processes()?.flatten();
    Ok(all.filter(is_wanted).take(MOST_PROCESSES).filter_map(read).collect())
}

fn python(process: &process::Process) -> anyhow::Result<Option<Python>> {
    let is_python = |name: &OsStr| name.to_string_lossy().contains("python");
    let has_python = process.maps()?.iter().any(|map| {
        matches!(&map.pathname, MMapPath::Path(path) if path.file_name().is_some_and(is_python))
    });
    if !has_python {
        return Ok(None);
    }
    // Shortening a file's name would look at its folder, which may be on the mount that hangs.
    let config = Config {
        blocking: LockingStrategy::NonBlocking,
        full_filenames: true,
        ..Config::default()
    };
    let mut spy = PythonSpy::new(process.pid, &config)?;
    let mut traces = spy.get_stack_traces();
    for _ in 1..TRIES {
        traces = traces.or_else(|_| spy.get_stack_traces());
    }
    let thread = |trace: py_spy::StackTrace| Related {
        name: format!("thread {}", trace.thread_name.as_deref().unwrap_or("without a name")),
        frames: trace.frames.into_iter().map(frame).collect(),
    };
    let mut other_threads: Vec<_> = traces?.into_iter().map(thread).collect();
    // Python lists its oldest thread last.
    let main_thread = other_threads.pop().unwrap_or_default().frames;

    let variables = process.environ().unwrap_or_default();
    let number = |name: &str| variables.get(OsStr::new(name))?.to_str()?.parse().ok();
    let (rank, local_rank) = (RANK_VARIABLES.into_iter().find_map(number), number("LOCAL_RANK"));
    Ok(Some(Python { rank, local_rank, main_thread, other_threads }))
}

fn frame(frame: py_spy::Frame) -> Frame {
    Frame { file: frame.filename, line: frame.line, function: frame.name }
}

fn describe(error: &anyhow::Error) -> String {
    let is_refused = error.chain().any(|cause| {
        matches!(cause.downcast_ref(), Some(ProcError::PermissionDenied(_)))
            || cause.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::PermissionDenied)
    });
    match is_refused {
        true => "ptrace is refused".to_owned(),
        false => format!("Python's memory could not be read: {error}"),
    }
}

fn state_name(state: char) -> &'static str {
    match state {
        'R' => "running",
        'D' => "waiting for a disk or a driver",
        'T' | 't' => "stopped",
        'Z' => "ended",
        _ => "sleeping",
    }
}
