use super::signatures::SIGNATURES;
use super::*;

/// One line for each row of the table, in its order, from the format strings of the programs.
const SAMPLES: &str = include_str!("samples.txt");

const LOST_PEER: &str =
    "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.7]:4211";

fn traceback(rank: u32, exception: &str) -> String {
    let lines =
        ["Traceback (most recent call last):", "  File \"train.py\", line 9", "    f()", "    ^^^"];
    lines
        .into_iter()
        .chain(exception.lines())
        .map(|line| format!("[rank{rank}]: {line}\n"))
        .collect()
}

fn torchrun(ranks: &str, exit_code: i32) -> String {
    format!(
        "{ranks}W0101 1 api.py:900] Sending process 71 closing signal SIGTERM
E0101 1 api.py:874] failed (exitcode: {exit_code}) local_rank: 1 (pid: 72) of binary: python
Traceback (most recent call last):
    raise ChildFailedError(
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
Root Cause (first observed failure):
  exitcode  : {exit_code} (pid: 72)"
    )
}

fn read(log: &str) -> (Fault, Option<u32>, Option<&str>) {
    let error = LoggedError::of(log, 1);
    (error.fault, error.rank, error.exception)
}

#[test]
fn each_signature_has_a_sample_that_no_earlier_row_matches() {
    assert_eq!(SAMPLES.lines().count(), SIGNATURES.len());
    for (row, sample) in SAMPLES.lines().enumerate() {
        let first = SIGNATURES.iter().position(|it| it.1.iter().all(|it| sample.contains(it)));
        assert_eq!(first, Some(row), "{sample}");
        assert_eq!(read(&format!("step 1\n{sample}\n")).0, SIGNATURES[row].0, "{sample}");
    }
}

#[test]
fn under_torchrun_the_rank_that_raised_is_found_among_its_victims() {
    let victims =
        |ranks: std::ops::Range<u32>| String::from_iter(ranks.map(|it| traceback(it, LOST_PEER)));
    let ranks = victims(0..2) + &traceback(2, "ValueError: the loss is nan") + &victims(3..30);
    let log = torchrun(&ranks, 1);
    assert_eq!(read(&log), (Fault::Other, Some(2), Some("ValueError")));
    assert_eq!(
        LoggedError::of(&log, 1).lines[2..],
        ["[rank2]:     f()", "[rank2]: ValueError: the loss is nan"]
    );

    assert_eq!(read(&torchrun(&victims(0..2), 1)).0, Fault::LostPeer);
    assert_eq!(read(&torchrun(&victims(0..2), -9)).0, Fault::Killed);
    assert_eq!(read(&torchrun(&victims(0..2), -11)), (Fault::Other, None, None));
    assert_eq!(read(&torchrun("KeyError: 'lr'\n", 1)), (Fault::Other, None, Some("KeyError")));
}

#[test]
fn an_error_that_the_program_survived_is_not_its_cause() {
    let survived = "retrying: Connection reset by peer\nCUDA out of memory. Halving the batch\n";
    assert_eq!(
        read(&format!("{survived}ValueError: a\nrecvValue failed: Broken pipe")).0,
        Fault::Other
    );
    assert_eq!(LoggedError::of(survived, 139).fault, Fault::Other);
    assert_eq!(read(&format!("{survived}{}", "step\n".repeat(RECENT_LINES))).0, Fault::Other);
    for harmless in [
        "UserWarning: CUDA initialization: Error 802: system not yet initialized",
        "w-0:1:1 [0] NCCL INFO Cuda failure 2 'out of memory'",
        "OSError: [Errno 28] inotify watch limit reached: No space left on device",
        "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2GiB",
    ] {
        assert_eq!(
            read(&format!("{harmless}\nRuntimeError: bad shape")).0,
            Fault::Other,
            "{harmless}"
        );
    }
}

#[test]
fn a_general_exception_takes_its_class_from_the_lines_around_it() {
    let nccl = "torch.distributed.DistBackendError: NCCL error\nncclInternalError\nLast error:\n\
                Bootstrap : no socket interface found";
    assert_eq!(read(&traceback(1, nccl)).0, Fault::Interface);
    let loader = "This might be caused by insufficient shared memory (shm).\n".to_owned()
        + &traceback(0, "RuntimeError: DataLoader worker (pid(s) 9) exited unexpectedly");
    assert_eq!(read(&loader).0, Fault::SharedMemory);
    assert_eq!(read(&(traceback(0, LOST_PEER) + &traceback(0, "KeyError: a"))).0, Fault::LostPeer);
    assert_eq!(read(&traceback(0, "MemoryError")).0, Fault::HostMemory);

    let own_download = "ConnectionResetError: [Errno 104] Connection reset by peer";
    assert_eq!(read(&traceback(0, own_download)).0, Fault::Other);
}

#[test]
fn an_abort_takes_its_class_from_its_own_message() {
    let log = format!(
        "No module named 'apex'\nCUDA out of memory. Halving the batch\n{}{ABORT} throwing\n\
         what(): Watchdog caught collective operation timeout\n{}",
        "step\n".repeat(10),
        "frame #1\n".repeat(200)
    );
    assert_eq!(read(&torchrun(&log, -6)).0, Fault::Timeout);
    assert_eq!([134, 139].map(|code| LoggedError::of(&log, code).fault), [Fault::Timeout; 2]);
    assert_eq!(read("No module named 'apex'\nbad arguments").0, Fault::Other);
    assert_eq!(read("/usr/bin/python: No module named train").0, Fault::MissingModule);
}
