//! Finds the error that ended a program, in a log that several ranks and their launcher share.

mod signatures;
#[cfg(test)]
mod tests;

pub use signatures::Fault;
use signatures::NO_MODULE;
use text::traceback::exception_in;

use super::between;

/// An older line is not taken for the cause, unless it is a rank's uncaught exception or an abort.
pub const RECENT_LINES: usize = 60;
const QUOTED_LINES: usize = 12;
/// NCCL's own reason comes a few lines into an exception's message.
const MESSAGE_LINES: usize = 6;
/// What torchrun logs when a rank has failed. Its own traceback and its summary follow.
const TORCHRUN_FAILED: &str = "failed (exitcode: ";
/// What C++ prints when nothing catches an exception.
const ABORT: &str = "terminate called after";
const SIGABRT: i32 = 6;
const SIGBUS: i32 = 7;
const SIGKILL: i32 = 9;
const SIGSEGV: i32 = 11;

#[derive(Debug, Default)]
pub struct LoggedError<'a> {
    pub fault: Fault,
    /// The rank, if PyTorch printed it.
    pub rank: Option<u32>,
    pub exception: Option<&'a str>,
    /// The signal that killed a rank under torchrun.
    pub signal: Option<i32>,
    /// The lines that lead up to the error, with the error last. Empty if none was found.
    pub lines: Vec<&'a str>,
}

/// The log without what torchrun adds after a failure.
pub fn before_launcher(log: &str) -> &str {
    let Some((before, _)) = log.rsplit_once(TORCHRUN_FAILED) else { return log };
    before.rsplit_once('\n').map_or("", |(lines, _)| lines)
}

impl<'a> LoggedError<'a> {
    pub fn of(log: &'a str, exit_code: i32) -> LoggedError<'a> {
        let lines = before_launcher(log).lines().map(str::trim_end);
        let lines: Vec<&str> = lines.filter(|line| !line.trim().is_empty()).collect();
        let recent = &lines[lines.len().saturating_sub(RECENT_LINES)..];
        let child_signal = log
            .rsplit_once(TORCHRUN_FAILED)
            .and_then(|(_, rest)| rest.strip_prefix('-')?.split_once(')')?.0.parse().ok());
        let signal = child_signal.or((129..160).contains(&exit_code).then(|| exit_code - 128));
        // PID 1 ignores its own SIGABRT, and the C library then ends it with a segmentation fault.
        let has_aborted = |signal| signal == SIGSEGV && log.contains(ABORT);
        let signal = signal.map(|signal| if has_aborted(signal) { SIGABRT } else { signal });
        let of_ranks = uncaught(&lines, recent).into_iter().min_by_key(LoggedError::distance);
        let error = match (of_ranks, signal) {
            (Some(error), _) if !error.fault.is_secondhand() => error,
            // Native code aborts on an error that it has printed, above a long backtrace.
            (of_ranks, Some(SIGABRT)) => matched(around_abort(&lines).unwrap_or(recent))
                .or(of_ranks)
                .or_else(|| raised(recent, recent))
                .unwrap_or_default(),
            (_, Some(SIGBUS)) => LoggedError { fault: Fault::SharedMemory, ..Default::default() },
            (_, Some(SIGKILL)) if child_signal.is_some() => {
                LoggedError { fault: Fault::Killed, ..Default::default() }
            }
            (_, Some(_)) => LoggedError::default(),
            (of_ranks, None) => of_ranks
                .or_else(|| raised(recent, recent))
                .or_else(|| matched(recent))
                .unwrap_or_default(),
        };
        LoggedError { signal: child_signal, ..error }
    }

    /// How far the error is from a root cause. Of several errors, the least is reported.
    pub fn distance(&self) -> u8 {
        match self.fault {
            Fault::Rendezvous if self.line().contains("clients joined") => 1,
            Fault::Timeout | Fault::Rendezvous => 2,
            Fault::LostPeer => 3,
            _ => 0,
        }
    }

    pub fn line(&self) -> &'a str {
        self.lines.last().copied().unwrap_or_default()
    }
}

/// The lines from just before the first abort.
fn around_abort<'l, 'a>(lines: &'l [&'a str]) -> Option<&'l [&'a str]> {
    let abort = lines.iter().position(|line| line.contains(ABORT))?;
    Some(&lines[abort.saturating_sub(MESSAGE_LINES)..])
}

/// PyTorch starts each line of an uncaught exception with `[rankN]: `.
fn rank_of(line: &str) -> Option<u32> {
    between(line, "[rank", "]: ")?.parse().ok()
}

/// Each rank's uncaught exception, in the order in which the ranks began to print.
fn uncaught<'a>(lines: &[&'a str], recent: &[&'a str]) -> Vec<LoggedError<'a>> {
    let mut by_rank: Vec<(u32, Vec<&str>)> = Vec::new();
    for (rank, line) in lines.iter().filter_map(|line| Some((rank_of(line)?, *line))) {
        match by_rank.iter_mut().find(|(known, _)| *known == rank) {
            Some((_, own)) => own.push(line),
            None => by_rank.push((rank, vec![line])),
        }
    }
    let error = |(rank, own): (u32, Vec<&'a str>)| {
        let error = raised(&own, recent)?;
        // A rank that has lost a peer may fail again while it cleans up.
        let earlier =
            matched(&own).filter(|it| error.fault == Fault::Other && it.fault.is_secondhand());
        Some(LoggedError { rank: Some(rank), ..earlier.unwrap_or(error) })
    };
    by_rank.into_iter().filter_map(error).collect()
}

/// The last exception in `lines`. The frameworks' general exceptions may only follow from an error
/// that native code has printed among the `recent` lines.
fn raised<'a>(lines: &[&'a str], recent: &[&'a str]) -> Option<LoggedError<'a>> {
    let (index, name) = lines
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, line)| Some((index, exception_in(line)?)))?;
    let is_general = name.ends_with("RuntimeError") || name.starts_with("Dist");
    let length = if is_general { MESSAGE_LINES } else { 1 };
    let message = &lines[index..lines.len().min(index + length)];
    let own = signatures::find(message);
    let native = || signatures::find(recent).filter(|(fault, _)| is_general && is_local(*fault));
    let found = own.or_else(native);
    let fault = match found {
        Some((fault, _)) => fault,
        None if name == "MemoryError" => Fault::HostMemory,
        None => Fault::Other,
    };
    let mut quoted = leading_to(lines, index);
    quoted.extend(found.map(|(_, line)| line).filter(|line| *line != lines[index]));
    Some(LoggedError { fault, exception: Some(name), lines: quoted, ..Default::default() })
}

fn is_local(fault: Fault) -> bool {
    !fault.is_secondhand() && fault != Fault::MissingModule
}

fn matched<'a>(lines: &[&'a str]) -> Option<LoggedError<'a>> {
    // Libraries warn of modules that they can do without. Only Python's own last word counts.
    let is_warning = |line: &&str| line.contains(NO_MODULE) && Some(line) != lines.last();
    let errors: Vec<&str> = lines.iter().copied().filter(|line| !is_warning(line)).collect();
    let (fault, line) = signatures::find(&errors)?;
    let lines = leading_to(lines, lines.iter().position(|it| *it == line)?);
    Some(LoggedError { fault, exception: exception_in(line), lines, ..Default::default() })
}

/// Leaves out the lines with which Python underlines an expression.
fn leading_to<'a>(lines: &[&'a str], last: usize) -> Vec<&'a str> {
    let shown = lines[..=last]
        .iter()
        .rev()
        .filter(|line| !line.ends_with(['^', '~']) || **line == lines[last]);
    let mut shown: Vec<&str> = shown.take(QUOTED_LINES).map(|line| line.trim_start()).collect();
    shown.reverse();
    shown
}
