//! Leader election on a Lease. Every write is a compare-and-swap, and no two machines' clocks are
//! compared.

mod term;

use std::sync::Arc;
use std::time::Duration;

use client::{Api, ApiError};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use model::kind::{Key, Kind};
pub use term::Leadership;
use tokio::time::Instant;
use tracing::{info, warn};

use self::term::TERM;
use crate::log_once::LogOnce;
use crate::{Clock, Options};

const LEASE: &str = "heliostat-leader";
/// The Lease's duration. A standby takes over within this time of a leader's crash.
const LEASE_SECONDS: i32 = 15;
/// The fraction of the Lease's duration that a standby waits before taking over. It is below 1
/// because polling sees both the last renewal and the expiry up to one interval late.
const STANDBY_PATIENCE: f64 = 0.8;
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const STANDBY_INTERVAL: Duration = Duration::from_secs(1);

/// The holder identity. It is unique to this process, so that a restarted container does not
/// mistake its predecessor's Lease for its own.
pub fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "heliostat".to_owned());
    format!("{}_{:08x}", text::line(&host, 100), fastrand::u32(..))
}

pub struct Elector {
    api: Api,
    /// Absent if election is off.
    lease: Option<Key>,
    identity: String,
    leadership: Arc<Leadership>,
    clock: Clock,
}

/// The Lease as last read or written, and when this process first saw that version.
type LastSeen = Option<(Lease, Instant)>;

impl Elector {
    pub fn new(
        api: Api,
        options: &Options,
        identity: String,
        leadership: Arc<Leadership>,
    ) -> Elector {
        let lease = options
            .lease_namespace
            .as_ref()
            .map(|namespace| Key::new(Kind::LEASE, namespace, LEASE));
        Elector { api, lease, identity, leadership, clock: options.clock }
    }

    /// Runs the election. A leader that loses the Lease becomes a standby and does not exit.
    /// `before_takeover` is called before each term that follows another leader's.
    pub async fn run(&self, before_takeover: impl Fn()) {
        let Some(key) = &self.lease else {
            return self.leadership.hold_for_ever();
        };
        let (mut last_seen, mut role, mut log_once) = (None, None, LogOnce::default());
        let mut own_transition = Some(0);
        loop {
            let (began, mut retry_at) = (Instant::now(), Instant::now());
            let attempt = tokio::time::timeout(TERM / 2, self.contend(key, &mut last_seen)).await;
            match attempt.unwrap_or_else(|_| Err(ApiError::unanswered("no answer in time"))) {
                Ok(is_ours) => {
                    log_once.reset();
                    let transition = last_seen
                        .as_ref()
                        .and_then(|(lease, _)| lease.spec.as_ref()?.lease_transitions);
                    // Forget our transition count while another process holds the Lease, because a
                    // deleted and recreated Lease counts from 0 again.
                    let transition = transition.filter(|_| is_ours);
                    if std::mem::replace(&mut own_transition, transition) != own_transition
                        && is_ours
                    {
                        before_takeover();
                    }
                    if is_ours { self.leadership.renew(began) } else { self.leadership.resign() }
                }
                Err(error) => {
                    retry_at = Instant::now() + error.retry_after;
                    last_seen = last_seen.filter(|(lease, _)| !self.holds(lease));
                    if !error.is_conflict() && log_once.is_new(&error.message) {
                        let fix = "Let the operator get, create and update it, or pass --enable-leader-election=false.";
                        warn!(%error, fix = (!error.is_transient()).then_some(fix), "cannot use the Lease {LEASE}");
                    }
                }
            }
            let leads = self.leadership.is_held();
            if role.replace(leads) != Some(leads) {
                info!(
                    identity = self.identity,
                    "{}",
                    if leads { "leading" } else { "standing by" }
                );
            }
            // A leader ignores `Retry-After`, because a long wait would cost it the Lease.
            let next =
                if leads { began + RENEW_INTERVAL } else { retry_at.max(began + STANDBY_INTERVAL) };
            tokio::time::sleep_until(next).await;
        }
    }

    /// Tries to acquire or renew the Lease, and returns whether this process now holds it.
    async fn contend(&self, key: &Key, last_seen: &mut LastSeen) -> Result<bool, ApiError> {
        let (lease, since) = match last_seen.clone() {
            Some(own) if self.holds(&own.0) => own,
            last => match self.api.get_as(key).await {
                Ok(lease) => {
                    last.filter(|(last, _)| *last == lease).unwrap_or((lease, Instant::now()))
                }
                Err(error) if error.is_not_found() => {
                    let metadata =
                        ObjectMeta { name: Some(key.name.clone()), ..ObjectMeta::default() };
                    let lease = self.acquired(Lease { metadata, spec: None });
                    *last_seen = Some((
                        self.api.create_as(key.kind, &key.namespace, &lease).await?,
                        Instant::now(),
                    ));
                    return Ok(true);
                }
                Err(error) => return Err(error),
            },
        };
        let seconds = lease
            .spec
            .as_ref()
            .and_then(|spec| spec.lease_duration_seconds)
            .unwrap_or(LEASE_SECONDS);
        let has_lapsed = since.elapsed().as_secs_f64() >= f64::from(seconds) * STANDBY_PATIENCE;
        if !has_lapsed && !holder(&lease).is_empty() && !self.holds(&lease) {
            *last_seen = Some((lease, since));
            return Ok(false);
        }
        *last_seen = Some((self.api.replace(key, &self.acquired(lease)).await?, Instant::now()));
        Ok(true)
    }

    /// Releases the Lease, so that a standby can take over at once.
    pub async fn release(&self) {
        let Some(key) = &self.lease else { return };
        let released = async {
            let mut lease: Lease = self.api.get_as(key).await?;
            if self.holds(&lease) {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.api.replace(key, &lease).await?;
            }
            Ok::<_, ApiError>(())
        };
        if let Err(error) = released.await {
            warn!(%error, "cannot release the Lease {LEASE}; it lapses in {LEASE_SECONDS} s");
        }
    }

    fn holds(&self, lease: &Lease) -> bool {
        holder(lease) == self.identity
    }

    /// The Lease with this process as its holder, renewed now.
    fn acquired(&self, mut lease: Lease) -> Lease {
        let (now, is_ours) = (MicroTime((self.clock)()), self.holds(&lease));
        let spec = lease.spec.get_or_insert_default();
        if !is_ours {
            *spec = LeaseSpec {
                holder_identity: Some(self.identity.clone()),
                acquire_time: Some(now.clone()),
                lease_transitions: Some(
                    spec.lease_transitions.map_or(0, |count| count.saturating_add(1)),
                ),
                ..LeaseSpec::default()
            };
        }
        (spec.renew_time, spec.lease_duration_seconds) = (Some(now), Some(LEASE_SECONDS));
        lease
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
