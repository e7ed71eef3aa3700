//! Turns Ctrl-C into an ordinary error, so that whatever was started is stopped on the way out.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn catch_signals() -> Result<()> {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&REQUESTED))
            .context("cannot catch signals")?;
    }
    Ok(())
}

pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

/// Calls `ask` until it returns a value or an error, or Ctrl-C is pressed.
pub fn poll<T>(every: Duration, mut ask: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    loop {
        ensure!(!requested(), "interrupted");
        if let Some(answer) = ask()? {
            return Ok(answer);
        }
        std::thread::sleep(every);
    }
}

/// [`poll`] with a time limit.
pub fn poll_for<T>(
    what: &str,
    limit: Duration,
    every: Duration,
    mut ask: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let started = Instant::now();
    poll(every, || {
        let answer = ask()?;
        ensure!(
            answer.is_some() || started.elapsed() < limit,
            "gave up after {} s waiting for {what}",
            limit.as_secs()
        );
        Ok(answer)
    })
}
