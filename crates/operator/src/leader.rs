//! Leader election on a Lease. Every write is a compare-and-swap, and no two machines' clocks are compared.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use client::{Api, ApiError, Body};
use http::Method;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{info, warn};

use crate::log_once::LogOnce;
use crate::{Clock, Options};

const LEASE: &str = "heliostat-leader";
/// Within this time of a leader's crash, a standby leads.
const LEASE_SECONDS: u64 = 15;
/// The share of the lease that a standby waits out. It sees both the last renewal and the end up to one interval late.
const STANDBY_PATIENCE: f64 = 0.8;
/// How long the leader writes after its last renewal. It ends well before a standby's patience does.
const TERM: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const STANDBY_INTERVAL: Duration = Duration::from_secs(1);

/// Unique to this process: a restarted container must not mistake the last one's lease for its own.
pub fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "heliostat".to_owned());
    format!("{}_{:08x}", text::line(&host, 100), fastrand::u32(..))
}

#[derive(Clone, Copy, Default)]
enum Term {
    #[default]
    None,
    Until(Instant),
    Unlimited,
}

/// Whether this process may write. It lapses by the clock, so a process that was frozen finds it gone.
#[derive(Default)]
pub struct Leadership(watch::Sender<Term>);

impl Term {
    fn is_running(&self) -> bool {
        match self {
            Term::None => false,
            Term::Until(end) => Instant::now() < *end,
            Term::Unlimited => true,
        }
    }
}

impl Leadership {
    pub fn is_held(&self) -> bool {
        self.0.borrow().is_running()
    }

    pub async fn wait_until_held(&self) {
        // Fails only if the sender is gone, and `self` is the sender.
        let _ = self.0.subscribe().wait_for(Term::is_running).await;
    }

    /// Starts `request` only within a term, and abandons it once the term has run out unrenewed: the API server gives
    /// up a request whose client has left. After [`Leadership::resign`], it has the rest of its term to finish.
    pub async fn within_term<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        let mut request = pin!(request);
        loop {
            let term = Some(*self.0.borrow()).filter(Term::is_running)?;
            let Term::Until(end) = term else { return Some(request.await) };
            // After a freeze, the request may be woken before the timer is.
            let guarded = std::future::poll_fn(|cx| match term.is_running() {
                true => request.as_mut().poll(cx).map(Some),
                false => Poll::Ready(None),
            });
            if let Ok(Some(reply)) = tokio::time::timeout_at(end, guarded).await {
                return Some(reply);
            }
        }
    }

    /// For a request that nothing waits for at a stop, and that must not go on to a second step.
    pub async fn until_resigned<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        let mut terms = self.0.subscribe();
        tokio::select! {
            biased;
            () = async { drop(terms.wait_for(|term| matches!(term, Term::None)).await) } => None,
            reply = self.within_term(request) => reply,
        }
    }

    pub fn hold_for_ever(&self) {
        self.0.send_replace(Term::Unlimited);
    }

    pub fn resign(&self) {
        self.0.send_replace(Term::None);
    }
}

pub struct Elector {
    api: Api,
    /// The path of the namespace's leases; absent if election is off.
    leases: Option<String>,
    identity: String,
    leadership: Arc<Leadership>,
    clock: Clock,
}

/// The lease as last read or written, and since when it has not changed.
type Sighting = Option<(Value, Instant)>;

impl Elector {
    pub fn new(api: Api, options: &Options, identity: String, leadership: Arc<Leadership>) -> Elector {
        let leases = options
            .lease_namespace
            .as_ref()
            .map(|namespace| format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"));
        Elector { api, leases, identity, leadership, clock: options.clock }
    }

    /// A leader that loses the lease becomes a standby; it has no reason to exit.
    /// `before_takeover` is called before each term that follows another leader's.
    pub async fn run(&self, before_takeover: impl Fn()) {
        let Some(leases) = &self.leases else {
            return self.leadership.hold_for_ever();
        };
        let (mut sighting, mut role, mut log_once) = (None, None, LogOnce::default());
        let mut own_transition = Some(json!(0));
        loop {
            let (began, mut retry_at) = (Instant::now(), Instant::now());
            let attempt = tokio::time::timeout(TERM / 2, self.contend(leases, &mut sighting)).await;
            match attempt.unwrap_or_else(|_| Err(ApiError::unanswered("no answer in time"))) {
                Ok(is_ours) => {
                    log_once.withdraw();
                    let transition = sighting.as_ref().map(|(lease, _)| &lease["spec"]["leaseTransitions"]);
                    // Forgotten under another holder, since a Lease that is deleted counts from 0 again.
                    let transition = transition.filter(|_| is_ours).cloned();
                    if std::mem::replace(&mut own_transition, transition) != own_transition && is_ours {
                        before_takeover();
                    }
                    self.leadership.0.send_replace(if is_ours { Term::Until(began + TERM) } else { Term::None });
                }
                Err(error) => {
                    retry_at = Instant::now() + error.retry_after;
                    sighting = sighting.filter(|(lease, _)| !self.holds(lease));
                    if !error.is_conflict() && log_once.is_new(&error.message) {
                        let fix = "Let the operator get, create and update it, or pass --enable-leader-election=false.";
                        warn!(%error, fix = (!error.is_transient()).then_some(fix), "cannot use the Lease {LEASE}");
                    }
                }
            }
            let leads = self.leadership.is_held();
            if role.replace(leads) != Some(leads) {
                info!(identity = self.identity, "{}", if leads { "leading" } else { "standing by" });
            }
            // A leader that sat out a long `Retry-After` would lose its term.
            let next = if leads { began + RENEW_INTERVAL } else { retry_at.max(began + STANDBY_INTERVAL) };
            tokio::time::sleep_until(next).await;
        }
    }

    /// Whether the lease is now ours.
    async fn contend(&self, leases: &str, sighting: &mut Sighting) -> Result<bool, ApiError> {
        let path = format!("{leases}/{LEASE}");
        let (lease, since) = match sighting.clone() {
            Some(own) if self.holds(&own.0) => own,
            last => match self.call(Method::GET, &path, Body::None).await {
                Ok(lease) => last.filter(|(last, _)| *last == lease).unwrap_or((lease, Instant::now())),
                Err(error) if error.is_not_found() => {
                    let lease = self.claimed(json!({"metadata": {"name": LEASE}}));
                    *sighting = Some((self.call(Method::POST, leases, Body::Json(&lease)).await?, Instant::now()));
                    return Ok(true);
                }
                Err(error) => return Err(error),
            },
        };
        let seconds = lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(LEASE_SECONDS);
        let has_lapsed = since.elapsed().as_secs_f64() >= seconds as f64 * STANDBY_PATIENCE;
        let is_free = has_lapsed || lease["spec"]["holderIdentity"].as_str().is_none_or(str::is_empty);
        if !is_free && !self.holds(&lease) {
            *sighting = Some((lease, since));
            return Ok(false);
        }
        *sighting = Some((self.call(Method::PUT, &path, Body::Json(&self.claimed(lease))).await?, Instant::now()));
        Ok(true)
    }

    /// Lets a standby take over at once.
    pub async fn release(&self) {
        let Some(leases) = &self.leases else { return };
        let path = format!("{leases}/{LEASE}");
        let released = async {
            let mut lease = self.call(Method::GET, &path, Body::None).await?;
            if self.holds(&lease) {
                lease["spec"]["holderIdentity"] = Value::Null;
                self.call(Method::PUT, &path, Body::Json(&lease)).await?;
            }
            Ok::<_, ApiError>(())
        };
        if let Err(error) = released.await {
            warn!(%error, "cannot release the Lease {LEASE}; it lapses in {LEASE_SECONDS} s");
        }
    }

    fn holds(&self, lease: &Value) -> bool {
        lease["spec"]["holderIdentity"] == *self.identity
    }

    fn claimed(&self, mut lease: Value) -> Value {
        let now = json!(format!("{:.6}", (self.clock)()));
        if !self.holds(&lease) {
            let transitions = lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
            lease["spec"] =
                json!({"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions});
        }
        lease["spec"]["renewTime"] = now;
        lease["spec"]["leaseDurationSeconds"] = json!(LEASE_SECONDS);
        lease
    }

    async fn call(&self, method: Method, path: &str, body: Body<'_>) -> Result<Value, ApiError> {
        let reply = self.api.call(method, path, body).await?;
        let lease = serde_json::from_slice::<serde_json::Map<_, _>>(&reply);
        lease.map(Value::Object).map_err(|error| ApiError::unanswered(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn resigning_lets_a_write_finish_and_ends_a_question() {
        let leadership = Leadership::default();
        leadership.0.send_replace(Term::Until(Instant::now() + TERM));
        let outcomes = tokio::join!(
            leadership.within_term(sleep(TERM / 2)),
            leadership.until_resigned(sleep(TERM / 2)),
            leadership.until_resigned(async {}),
            async { leadership.resign() },
        );
        assert_eq!(outcomes, (Some(()), None, Some(()), ()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_outlives_a_renewal_but_not_the_term() {
        let leadership = Leadership::default();
        assert_eq!(leadership.within_term(async {}).await, None);

        let renew = || leadership.0.send_replace(Term::Until(Instant::now() + TERM));
        let began = Instant::now();
        renew();
        let (slow, hung, _) = tokio::join!(
            leadership.within_term(sleep(TERM + RENEW_INTERVAL / 2)),
            leadership.within_term(std::future::pending::<()>()),
            async { (sleep(RENEW_INTERVAL).await, renew()) },
        );
        assert_eq!((slow, hung, began.elapsed()), (Some(()), None, RENEW_INTERVAL + TERM));
    }
}
