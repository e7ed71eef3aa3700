//! What the world knows of one operator process: whether it lives, and how far behind its watches
//! are.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::Notify;

use crate::api::{Server, Version, Watch};
use crate::clock::{Millis, SECOND};

/// A pass acts on what it read at its start. None lasts this long, since no request hangs.
const LONGEST_PASS: Millis = 4 * SECOND;

pub type ProcessId = usize;

pub struct Process {
    pub is_alive: bool,
    pub feeds: Vec<Feed>,
    /// The newest change that any watch has sent.
    pub newest_sent: Version,
    /// For the last `LONGEST_PASS`: up to which version it had been sent everything.
    told: VecDeque<(Millis, Version)>,
}

/// A watch, which outlasts its connections.
pub struct Feed {
    pub watch: Watch,
    pub changed: Arc<Notify>,
}

impl Process {
    /// Its lists will show at least what the server has now.
    pub fn new(server: &Server) -> Process {
        Process {
            is_alive: true,
            feeds: Vec::new(),
            newest_sent: 0,
            told: [(server.now, server.version())].into(),
        }
    }

    /// The version up to which no pass that is still running can plead ignorance.
    pub fn knows(&self) -> Version {
        self.told.front().map_or(0, |(_, version)| *version)
    }

    /// Starts or resumes a feed, and returns its position.
    pub fn open(&mut self, watch: Watch) -> usize {
        let is_same = |feed: &Feed| {
            (&feed.watch.resource, &feed.watch.selector) == (&watch.resource, &watch.selector)
        };
        let Some(position) = self.feeds.iter().position(is_same) else {
            self.feeds.push(Feed { watch, changed: Arc::default() });
            return self.feeds.len() - 1;
        };
        self.feeds[position].watch = watch;
        position
    }

    pub fn wake_watches(&self, resource: &str) {
        let feeds =
            self.feeds.iter().filter(|feed| self.is_alive && feed.watch.resource == resource);
        feeds.for_each(|feed| feed.changed.notify_one());
    }

    pub fn take_stock(&mut self, server: &Server) {
        if !self.is_alive {
            return;
        }
        let behind = self
            .feeds
            .iter_mut()
            .filter_map(|it| it.watch.is_behind(server).then_some(it.watch.cursor));
        self.told.push_back((server.now, behind.min().unwrap_or(server.version())));
        while self.told.get(1).is_some_and(|(time, _)| time + LONGEST_PASS <= server.now) {
            self.told.pop_front();
        }
    }
}
