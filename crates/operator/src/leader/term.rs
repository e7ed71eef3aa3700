//! Whether this process may write. The elector grants and ends terms.

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

/// How long the leader may write after its last renewal, like client-go's `RenewDeadline`. It ends
/// well before a standby takes over.
pub(super) const TERM: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
enum Term {
    #[default]
    None,
    Until(Instant),
    Unlimited,
}

/// Whether this process may write. A term expires by the clock, so a process that resumes after a
/// freeze sees that it no longer leads.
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

    /// Runs `request` only during a term, and drops it if the term expires without renewal. The API
    /// server cancels a request whose client has disconnected. After [`Leadership::resign`], a
    /// request in flight has the rest of the term to finish.
    pub async fn within_term<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        let mut request = pin!(request);
        loop {
            let term = Some(*self.0.borrow()).filter(Term::is_running)?;
            let Term::Until(end) = term else { return Some(request.await) };
            // Check the term on every poll: after a freeze, the request may wake before the timer.
            let guarded = std::future::poll_fn(|cx| match term.is_running() {
                true => request.as_mut().poll(cx).map(Some),
                false => Poll::Ready(None),
            });
            if let Ok(Some(reply)) = tokio::time::timeout_at(end, guarded).await {
                return Some(reply);
            }
        }
    }

    /// Like [`Leadership::within_term`], but also drops `request` on resignation. Used for calls to
    /// Ray, which shutdown does not wait for and which may send several requests.
    pub async fn until_resigned<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        let mut terms = self.0.subscribe();
        tokio::select! {
            biased;
            () = async { drop(terms.wait_for(|term| matches!(term, Term::None)).await) } => None,
            reply = self.within_term(request) => reply,
        }
    }

    pub(super) fn renew(&self, renewed_at: Instant) {
        self.0.send_replace(Term::Until(renewed_at + TERM));
    }

    pub fn hold_for_ever(&self) {
        self.0.send_replace(Term::Unlimited);
    }

    pub fn resign(&self) {
        self.0.send_replace(Term::None);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;
    use crate::leader::RENEW_INTERVAL;

    #[tokio::test(start_paused = true)]
    async fn resigning_lets_a_write_finish_and_ends_a_call_to_ray() {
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
