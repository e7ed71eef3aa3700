//! The simulator's record of one operator process: whether it is alive, and how far its watches
//! lag.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::Notify;

use crate::api::{Server, Version, Watch};
use crate::clock::{Millis, SECOND};

/// An upper bound on a reconcile's duration, since no request hangs. A reconcile acts on what it
/// read at its start.
const LONGEST_RECONCILE: Millis = 4 * SECOND;

pub type ProcessId = usize;

pub struct Process {
    pub is_alive: bool,
    pub feeds: Vec<Feed>,
    /// The newest change that any watch has sent.
    pub newest_sent: Version,
    /// The version up to which all watches had delivered, sampled over the last
    /// `LONGEST_RECONCILE`.
    delivered: VecDeque<(Millis, Version)>,
}

/// A watch's state, which is kept across reconnects.
pub struct Feed {
    pub watch: Watch,
    pub changed: Arc<Notify>,
}

impl Process {
    /// A new process lists first, so it knows at least the server's current version.
    pub fn new(server: &Server) -> Process {
        Process {
            is_alive: true,
            feeds: Vec::new(),
            newest_sent: 0,
            delivered: [(server.now, server.version())].into(),
        }
    }

    /// The version up to which every running reconcile must have seen all changes.
    pub fn knows(&self) -> Version {
        self.delivered.front().map_or(0, |(_, version)| *version)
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
        self.delivered.push_back((server.now, behind.min().unwrap_or(server.version())));
        while self.delivered.get(1).is_some_and(|(time, _)| time + LONGEST_RECONCILE <= server.now)
        {
            self.delivered.pop_front();
        }
    }
}
