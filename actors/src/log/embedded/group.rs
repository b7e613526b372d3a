//! A consumer group that rebalances cooperatively: a partition moves only once its owner has let
//! go of it or has been expelled, and the others stay where they are.

use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::watch;

use crate::log::Membership;
use crate::position::Offset;

pub(super) type MemberId = u64;

pub(super) struct Group {
    partitions: i32,
    members: BTreeMap<MemberId, Seat>,
    last_id: MemberId,
    pub offsets: BTreeMap<i32, Offset>,
}

struct Seat {
    told: watch::Sender<Membership>,
    owned: BTreeSet<i32>,
    /// Revoked, and not yet let go.
    leaving: BTreeSet<i32>,
}

impl Seat {
    fn tell(&self) {
        self.told.send_modify(|told| {
            told.rebalances += 1;
            told.partitions = self.owned.clone();
        });
    }
}

impl Group {
    pub fn new(partitions: i32) -> Self {
        Self { partitions, members: BTreeMap::new(), last_id: 0, offsets: BTreeMap::new() }
    }

    pub fn join(&mut self, told: watch::Sender<Membership>) -> MemberId {
        self.last_id += 1;
        let seat = Seat { told, owned: BTreeSet::new(), leaving: BTreeSet::new() };
        seat.tell();
        self.members.insert(self.last_id, seat);
        self.balance();
        self.last_id
    }

    /// The member is not told: like one that timed out, it may go on thinking that it owns things.
    pub fn expel(&mut self, member: MemberId) {
        self.members.remove(&member);
        self.balance();
    }

    pub fn let_go(&mut self, member: MemberId, rebalance: u64) {
        let is_latest = |seat: &&mut Seat| seat.told.borrow().rebalances == rebalance;
        if let Some(seat) = self.members.get_mut(&member).filter(is_latest) {
            seat.leaving.clear();
            self.balance();
        }
    }

    pub fn owns(&self, member: MemberId, partition: i32) -> bool {
        let owns =
            |seat: &Seat| seat.owned.contains(&partition) || seat.leaving.contains(&partition);
        self.members.get(&member).is_some_and(owns)
    }

    fn balance(&mut self) {
        let taken = |partition: &i32| self.members.keys().any(|&id| self.owns(id, *partition));
        let mut free: Vec<_> = (0..self.partitions).filter(|it| !taken(it)).collect();
        let (all, count) = (self.partitions as usize, self.members.len());
        for (place, seat) in self.members.values_mut().enumerate() {
            let (share, before) =
                (all / count + usize::from(place < all % count), seat.owned.len());
            while seat.owned.len() > share {
                seat.leaving.extend(seat.owned.pop_last());
            }
            seat.owned.extend(free.drain(..free.len().min(share - seat.owned.len())));
            if seat.owned.len() != before {
                seat.tell();
            }
        }
    }
}
