//! Runs in an ephemeral container that shares a rank's PID namespace, and reads the Python stacks
//! of the processes there.

#![cfg(target_os = "linux")]

mod ranks;
mod read;

use model::stacks::Dump;

/// With `container_id`, leaves out the processes of other containers.
pub fn dump(container_id: Option<&str>) -> Dump {
    match read::processes(container_id) {
        Ok(processes) => ranks::summarize(&processes),
        Err(error) => {
            Dump { error: Some(format!("cannot list the processes: {error}")), ..Dump::default() }
        }
    }
}
