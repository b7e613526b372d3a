//! Whether an object is a known identity, and what that identity learns from it.

use provstream_proto::{IdentifierBehavior, put_bytes, put_nested, put_varint};
use smallvec::SmallVec;

use super::shape::{Key, Moment, Property, Shape, Taking, Tier};

/// What one identity can know. They keep its changelog record far below the broker's limit.
const MAX_KNOWN_BYTES: usize = 64 * 1024;
const MAX_KNOWN_PROPERTIES: usize = 512;

/// Tries the object's tiers, strongest first, against the candidate for each key.
pub(super) fn find_match<'a, T>(
    object: Shape,
    candidate: impl Fn(Key) -> Option<(T, Shape<'a>)>,
) -> Option<T> {
    'tiers: for tier in object.tiers() {
        let Some((found, known)) = candidate(object.key(tier)) else { continue };
        let mut doubtful = false;
        for stronger in object.tiers().take_while(|other| other.priority <= tier.priority) {
            let Some(known) = known.tier(stronger.priority) else { continue };
            for (property, &behavior) in stronger.properties().zip(stronger.note) {
                if known.value_of(property.name).is_none_or(|value| value == property.value) {
                    continue;
                }
                if behavior != IdentifierBehavior::OptionalNonauthoritative as u8 {
                    break 'tiers;
                }
                doubtful |= stronger.priority == tier.priority;
            }
        }
        if !doubtful {
            return Some(found);
        }
    }
    None
}

/// True if the identity holds every key of the object and has nothing to learn from it.
#[inline]
pub(super) fn knows_all(known: Shape, object: Shape) -> bool {
    let mut known_tiers = known.tiers();
    known.object_type == object.object_type
        && object.tiers().all(|tier| {
            known_tiers.find(|known| known.priority == tier.priority).is_some_and(|known| {
                let knows =
                    |property: Property| known.value_of(property.name) == Some(property.value);
                known.key == tier.key
                    && (tier.others.is_empty()
                        || tier.others == known.others
                        || Property::list(tier.others).all(knows))
            })
        })
}

/// Writes the shape of a new identity.
pub(super) fn write_new(object: Shape, taking: Taking, out: &mut Vec<u8>) {
    out.clear();
    put_bytes(out, object.object_type);
    for tier in object.tiers() {
        tier.write_without_note(out);
        taking.write_as_note(out);
    }
}

/// Writes the shape that `known` has once it has learned from the object. An identity that would
/// know too much keeps only what this object says.
pub(super) fn write_learned(known: Shape, object: Shape, now: Moment, out: &mut Vec<u8>) {
    write_merged(known, object, now, true, out);
    let properties = || Shape::trusted(out).tiers().flat_map(Tier::properties).count();
    // A property takes three bytes or more, which spares most identities the count.
    if out.len() > MAX_KNOWN_BYTES
        || (out.len() > 3 * MAX_KNOWN_PROPERTIES && properties() > MAX_KNOWN_PROPERTIES)
    {
        write_merged(known, object, now, false, out);
    }
}

fn write_merged(known: Shape, object: Shape, now: Moment, keep_old: bool, out: &mut Vec<u8>) {
    out.clear();
    put_bytes(out, object.object_type);
    let mut old_tiers = known.tiers().peekable();
    for tier in object.tiers() {
        while let Some(old) = old_tiers.next_if(|old| old.priority < tier.priority) {
            if keep_old {
                old.write(out);
            }
        }
        let old = old_tiers.next_if(|old| old.priority == tier.priority);
        let mut others: SmallVec<[Property; 4]> = Property::list(tier.others).collect();
        if let Some(old) = old.filter(|_| keep_old) {
            others.extend(old.properties().filter(|old| tier.value_of(old.name).is_none()));
            others.sort_unstable();
        }
        put_varint(out, tier.priority);
        put_bytes(out, tier.key);
        put_nested(out, |out| others.iter().for_each(|property| property.write(out)));
        match old {
            Some(old) if old.key == tier.key => put_bytes(out, old.note),
            _ => Taking { at: now, anew: old.is_some() }.write_as_note(out),
        }
    }
    old_tiers.filter(|_| keep_old).for_each(|old| old.write(out));
}
