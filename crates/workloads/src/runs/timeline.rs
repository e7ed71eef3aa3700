//! Divides an attempt's time among activities.

use model::run::{Activity, Period};
use model::time::Time;
use model::view::Pod;

use super::exits;

/// Beyond this, a new interruption extends the latest one.
const MAX_INTERRUPTIONS: usize = 24;

#[derive(Default)]
pub struct Timeline {
    pub since: Time,
    /// When the last pod got a node, and when the last one started its first container. Both stay
    /// fixed once the attempt runs.
    scheduled_at: Option<Time>,
    pulled_at: Option<Time>,
    pub running_since: Option<Time>,
    interruptions: Vec<Interruption>,
}

/// A time in which a diagnosis tells more than the pods do.
struct Interruption {
    activity: Activity,
    from: Time,
    to: Option<Time>,
}

impl Timeline {
    pub fn starting_at(since: Time) -> Timeline {
        Timeline { since, ..Timeline::default() }
    }

    pub fn follow_start_up(&mut self, pods: &[&Pod], running_since: Option<Time>) {
        if self.running_since.is_some() {
            return;
        }
        // A pod that the work did not wait for, such as an autoscaler's, did not delay it.
        let last = |time: fn(&Pod) -> Option<Time>| match running_since {
            Some(start) => pods.iter().filter_map(|it| time(it)).filter(|it| *it <= start).max(),
            None => pods.iter().map(|it| time(it)).collect::<Option<Vec<_>>>()?.into_iter().max(),
        };
        // A job on an existing cluster may have no pod.
        let or_start = |time: Option<Time>| time.or(running_since.and(Some(self.since)));
        self.scheduled_at = or_start(last(|pod| pod.scheduled_at));
        self.pulled_at = or_start(last(|pod| pod.first_started_at));
        self.running_since = running_since;
    }

    /// `current` is the interruption that holds now, with its start.
    pub fn interrupt(&mut self, current: Option<(Activity, Time)>, now: Time) {
        let is_full = self.interruptions.len() >= MAX_INTERRUPTIONS;
        match (self.interruptions.last_mut(), current) {
            (Some(last), Some((activity, _))) if is_full || last.goes_on_as(activity) => {
                last.to = None
            }
            (last, current) => {
                let free_since = last.map(|last| *last.to.get_or_insert(now)).unwrap_or_default();
                self.interruptions.extend(current.map(|(activity, from)| Interruption {
                    activity,
                    from: from.max(free_since),
                    to: None,
                }));
            }
        }
    }

    /// The periods from the attempt's start to `end`, each with its own start.
    pub fn periods(&self, end: Time) -> Vec<(Time, Period)> {
        let milestones = [self.scheduled_at, self.pulled_at, self.running_since];
        let edges = self.interruptions.iter().flat_map(|it| [Some(it.from), it.to]);
        let inner = edges.chain(milestones).flatten().filter(|it| self.since < *it && *it < end);
        let mut cuts: Vec<Time> = inner.chain([self.since, end.max(self.since)]).collect();
        cuts.sort();
        let period = |cut: &[Time]| {
            (
                cut[0],
                Period {
                    activity: self.activity_at(cut[0]),
                    seconds: cut[1].seconds_since(cut[0]),
                },
            )
        };
        cuts.windows(2).map(period).collect()
    }

    fn activity_at(&self, time: Time) -> Activity {
        let has_come = |milestone: Option<Time>| milestone.is_some_and(|it| it <= time);
        let interruption = self.interruptions.iter().find(|it| it.from <= time && !has_come(it.to));
        match interruption {
            Some(interruption) => interruption.activity,
            None if has_come(self.running_since) => Activity::Running,
            None if !has_come(self.scheduled_at) => Activity::Scheduling,
            None if !has_come(self.pulled_at) => Activity::Pulling,
            None => Activity::Starting,
        }
    }
}

impl Interruption {
    fn goes_on_as(&self, activity: Activity) -> bool {
        self.to.is_none() && self.activity == activity
    }
}

/// The accelerator-seconds that a pod held in each of these periods.
pub fn charges<'a>(
    pod: &'a Pod,
    periods: &'a [(Time, Period)],
) -> impl Iterator<Item = (Activity, i64)> + 'a {
    let (scheduled_at, ended_at) = (pod.scheduled_at, exits::ended_at(pod));
    periods.iter().filter(|_| pod.accelerators > 0).filter_map(move |&(start, period)| {
        let from = scheduled_at?.seconds_since(start).max(0);
        let to = ended_at.map_or(period.seconds, |it| it.seconds_since(start).min(period.seconds));
        Some((period.activity, (to - from).saturating_mul(pod.accelerators.into())))
    })
}
