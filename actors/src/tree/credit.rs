//! Bounds the bytes that a partition has in its actors' mailboxes.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::Notify;

pub(crate) struct Account {
    limit: usize,
    drawn: AtomicUsize,
    /// Notified when credit comes back after it had run out.
    wake: Arc<Notify>,
}

/// Rides along with a batch, and comes back when it is dropped.
pub(crate) struct Credit(Arc<Account>, usize);

impl Account {
    pub fn new(limit: usize, wake: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { limit, drawn: 0.into(), wake })
    }

    pub fn is_exhausted(&self) -> bool {
        self.drawn.load(Relaxed) >= self.limit
    }

    pub fn draw(self: &Arc<Self>, bytes: usize) -> Credit {
        self.drawn.fetch_add(bytes, Relaxed);
        Credit(self.clone(), bytes)
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        let Self(account, bytes) = self;
        let before = account.drawn.fetch_sub(*bytes, Relaxed);
        if before >= account.limit && before - *bytes < account.limit {
            account.wake.notify_one();
        }
    }
}
