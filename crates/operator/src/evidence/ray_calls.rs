//! Makes the calls to Ray that plans ask for, and keeps the replies for the next reconcile.

use std::collections::BTreeSet;
use std::sync::Arc;

use client::RayClient;
use model::kind::Key;
use model::ray::dashboard::{Answer, Call, Dashboard};
use parking_lot::Mutex;

use super::gate::{Gate, Lane};
use crate::Clock;
use crate::leader::Leadership;
use crate::queue::Queue;

/// The replies kept for one workload. No workload calls more heads and ports than this at once.
const MOST_ANSWERS: usize = 8;

pub struct RayCalls {
    pub ray: RayClient,
    pub gate: Arc<Gate>,
    pub leadership: Arc<Leadership>,
    pub queue: Arc<Queue>,
    pub clock: Clock,
}

/// One workload's calls in flight and latest replies.
#[derive(Clone, Default)]
pub struct RayReplies(Arc<Mutex<Replies>>);

#[derive(Default)]
struct Replies {
    in_flight: BTreeSet<Dashboard>,
    answers: Vec<Answer>,
}

impl RayCalls {
    /// Starts the call in the background, and requeues the workload when it ends. Does nothing if a
    /// call to the same pod and port is in flight.
    pub fn start(self: &Arc<Self>, workload: &Key, call: Call, replies: &RayReplies) {
        if !replies.0.lock().in_flight.insert(call.dashboard.clone()) {
            return;
        }
        let (calls, workload, replies) = (self.clone(), workload.clone(), replies.clone());
        tokio::spawn(async move {
            // The queue needs no limit, since the number of workloads bounds it. A call that gets
            // no permit in time has no reply, and the next plan repeats it.
            let reply =
                match calls.gate.enter(Lane::RayCalls, &workload.namespace, usize::MAX).await {
                    Some(_permit) => {
                        calls.leadership.until_resigned(calls.ray.execute(&call)).await
                    }
                    None => None,
                };
            let dashboard = call.dashboard.clone();
            replies
                .finish(&dashboard, reply.map(|reply| Answer { call, at: (calls.clock)(), reply }));
            calls.queue.wake(&workload);
        });
    }
}

impl RayReplies {
    /// The latest reply from each pod and port, the newest last.
    pub fn answers(&self) -> Vec<Answer> {
        self.0.lock().answers.clone()
    }

    pub fn is_empty(&self) -> bool {
        let replies = self.0.lock();
        replies.in_flight.is_empty() && replies.answers.is_empty()
    }

    fn finish(&self, dashboard: &Dashboard, answer: Option<Answer>) {
        let Replies { in_flight, answers } = &mut *self.0.lock();
        in_flight.remove(dashboard);
        answers.retain(|earlier| earlier.call.dashboard != *dashboard);
        answers.extend(answer);
        answers.drain(..answers.len().saturating_sub(MOST_ANSWERS));
    }
}
