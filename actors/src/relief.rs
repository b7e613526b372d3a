//! Who gives way when a node is short of memory, or a partition of room for agents.

use std::collections::BinaryHeap;

use crate::position::LogTime;

const MINUTE: LogTime = 60_000;
/// An agent is new until its events span this much log time. One that is invented for a single
/// burst stays new for ever.
const NEW_FOR: LogTime = 10 * MINUTE;
const LONG_SILENCE_IF_NEW: LogTime = 60 * MINUTE;
const LONG_SILENCE: LogTime = 7 * 24 * 60 * MINUTE;

/// When an agent was first and last seen.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Standing {
    pub first_seen: LogTime,
    pub last_seen: LogTime,
}

impl Standing {
    pub fn is_new(self) -> bool {
        self.last_seen - self.first_seen < NEW_FOR
    }

    pub fn is_long_silent(self, now: LogTime) -> bool {
        now - self.last_seen >= if self.is_new() { LONG_SILENCE_IF_NEW } else { LONG_SILENCE }
    }

    /// Among the long silent, the lowest goes first.
    pub fn claim_to_stay(self) -> (bool, LogTime) {
        (!self.is_new(), self.last_seen)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub bytes: usize,
    pub standing: Standing,
    pub long_silent: bool,
}

/// Gives the bytes that each claim may keep, so that `excess` is freed.
///
/// The long silent give all. Then the largest gives, and all new agents count as one. Among those,
/// one that holds a quarter of their total gives first, and otherwise the youngest.
pub(crate) fn allowances(claims: &[Claim], mut excess: usize) -> Vec<usize> {
    let mut kept: Vec<_> = claims.iter().map(|claim| claim.bytes).collect();
    let mut cut = |kept: &mut [usize], at: usize, most: usize| {
        let taken = most.min(excess).min(kept[at]);
        (kept[at], excess) = (kept[at] - taken, excess - taken);
        (taken, excess)
    };

    let mut places: Vec<_> = (0..claims.len()).filter(|&at| kept[at] > 0).collect();
    let mut silent: Vec<_> = places.extract_if(.., |at| claims[*at].long_silent).collect();
    silent.sort_by_key(|&at| claims[at].standing.claim_to_stay());
    for at in silent {
        cut(&mut kept, at, usize::MAX);
    }

    let mut new: Vec<_> = places.extract_if(.., |at| claims[*at].standing.is_new()).collect();
    new.sort_by_key(|&at| claims[at].standing.first_seen);
    let by_size =
        |places: &[usize]| places.iter().map(|&at| (kept[at], at)).collect::<BinaryHeap<_>>();
    let (mut known_by_size, mut new_by_size) = (by_size(&places), by_size(&new));
    let mut new_total: usize = new.iter().map(|&at| kept[at]).sum();
    loop {
        let (known, hog) = (largest(&mut known_by_size, &kept), largest(&mut new_by_size, &kept));
        while new.pop_if(|youngest| kept[*youngest] == 0).is_some() {}
        let at = match (known, hog, new.last()) {
            (Some(at), ..) if kept[at] > new_total => at,
            (_, Some(at), _) if 4 * kept[at] >= new_total => at,
            (.., Some(&youngest)) => youngest,
            _ => return kept,
        };
        let step = kept[at].max(new_total).div_ceil(16);
        let (taken, left) = cut(&mut kept, at, step);
        if left == 0 {
            return kept;
        }
        new_total -= if claims[at].standing.is_new() { taken } else { 0 };
    }
}

/// Sizes in the heap may be out of date, and are then too high.
fn largest(by_size: &mut BinaryHeap<(usize, usize)>, kept: &[usize]) -> Option<usize> {
    loop {
        let mut top = by_size.peek_mut()?;
        let (size, at) = *top;
        if size == kept[at] {
            return (size > 0).then_some(at);
        }
        top.0 = kept[at];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(bytes: usize, first_seen: LogTime) -> Claim {
        Claim {
            bytes,
            standing: Standing { first_seen, last_seen: 100 * MINUTE },
            long_silent: false,
        }
    }

    #[test]
    fn the_long_silent_go_first_and_then_the_largest() {
        let silent = Claim { long_silent: true, ..claim(100, 0) };
        assert_eq!(allowances(&[claim(900, 0), silent, claim(500, 0)], 300), [700, 0, 500]);
        assert_eq!(allowances(&[claim(900, 0), silent], 5000), [0, 0]);
    }

    #[test]
    fn a_flood_of_small_new_agents_gives_way_before_larger_hosts() {
        let mut claims = vec![claim(5000, 0), claim(2000, 95 * MINUTE)];
        claims.extend([claim(10, 99 * MINUTE); 2000]);
        let kept = allowances(&claims, 10_000);
        assert_eq!((&kept[..2], kept[2..].iter().sum::<usize>()), (&[5000, 2000][..], 10_000));
    }

    #[test]
    fn a_new_host_that_floods_pays_for_it() {
        let claims = [claim(9000, 95 * MINUTE), claim(100, 99 * MINUTE)];
        assert_eq!(allowances(&claims, 3000), [6000, 100]);
    }
}
