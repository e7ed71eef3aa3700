//! Limits the requests in flight, in total and in each namespace, so that one namespace's slow
//! webhooks or pods cannot use up every permit.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

#[derive(Clone, Copy)]
pub struct Size {
    /// More than twice `in_one_namespace`, so that permits remain when two namespaces hang.
    pub in_all: u32,
    pub in_one_namespace: usize,
}

/// One namespace's limit is enough to keep an API server busy. With half that limit, the same
/// writes take a sixth longer.
pub const WRITES: Size = Size { in_all: 72, in_one_namespace: 32 };
/// The writes that one workload starts at once. It equals the namespace's limit, so a large
/// workload does not build a long queue ahead of other workloads' writes.
pub const OF_ONE_WORKLOAD: usize = WRITES.in_one_namespace;

pub struct Pool {
    size: Size,
    permits: Semaphore,
    shares: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Pool {
    pub fn new(size: Size) -> Pool {
        Pool { size, permits: Semaphore::new(size.in_all as usize), shares: Mutex::default() }
    }

    /// First come, first served. The permit lasts until it is dropped.
    pub async fn acquire(&self, namespace: &str) -> impl Send + use<'_> {
        (self.share_of(namespace).acquire_owned().await, self.permits.acquire().await)
    }

    pub async fn with_permit<T>(&self, namespace: &str, request: impl Future<Output = T>) -> T {
        let _permit = self.acquire(namespace).await;
        request.await
    }

    /// How many of the namespace's requests have a permit or wait for one.
    pub fn backlog(&self, namespace: &str) -> usize {
        self.shares.lock().get(namespace).map_or(0, Weak::strong_count)
    }

    pub async fn wait_until_idle(&self) {
        drop(self.permits.acquire_many(self.size.in_all).await);
    }

    fn share_of(&self, namespace: &str) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        shares.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            shares.retain(|_, share| share.strong_count() > 0);
            let share = Arc::new(Semaphore::new(self.size.in_one_namespace));
            shares.insert(namespace.to_owned(), Arc::downgrade(&share));
            share
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::{join_all, pending};

    use super::*;

    #[test]
    fn writes_that_hang_hold_up_their_own_namespace_and_no_other() {
        let pool = Pool::new(WRITES);
        let namespaces = ["slow", "slow-too"].into_iter().cycle().take(2 * WRITES.in_all as usize);
        let mut hung: Vec<_> =
            namespaces.map(|it| Box::pin(pool.with_permit(it, pending::<()>()))).collect();
        assert_eq!(join_all(&mut hung).now_or_never(), None);
        let gets_through =
            |namespace| pool.with_permit(namespace, async {}).now_or_never().is_some();
        assert_eq!(
            [
                gets_through("slow"),
                gets_through("other"),
                pool.wait_until_idle().now_or_never().is_some()
            ],
            [false, true, false]
        );

        drop(hung);
        assert!(gets_through("slow") && pool.wait_until_idle().now_or_never().is_some());
    }
}
