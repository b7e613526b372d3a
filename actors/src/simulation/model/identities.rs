//! The model's identities: one list, searched from end to end.

use std::collections::BTreeMap;

use provstream_proto::IdentifierBehavior::{self, *};
use provstream_proto::property_data::Value;
use provstream_proto::{IdentityOp, IdentityScope, ProvenanceEvent, ProvenanceObject};
use uuid::Uuid;

type Properties = BTreeMap<String, String>;
type Key = (String, u32, Properties);
type Time = (u32, u64);
type Tiers = BTreeMap<u32, Tier>;
/// An object's identifying properties by priority.
type Described = BTreeMap<u32, Vec<(String, String, IdentifierBehavior)>>;

#[derive(Clone)]
struct Tier {
    key: Key,
    properties: Properties,
    /// `None` once a rebase has come.
    taken: Option<Time>,
    by_create_or_in_place_of_another: bool,
}

#[derive(Clone)]
struct Identity {
    /// Unlike its UUID, this is never used again.
    number: u64,
    id: Uuid,
    tiers: Tiers,
    tiers_before_this_event: Tiers,
    scope: IdentityScope,
    follows: Option<u64>,
    seen: i64,
}

struct Lost {
    tier: Tier,
    by: Identity,
    at: Time,
}

#[derive(Default)]
pub(super) struct Identities {
    live: Vec<Identity>,
    lost: Vec<Lost>,
    boot: Option<u32>,
    made: u64,
}

fn describe(object: &ProvenanceObject) -> Described {
    let mut tiers = Described::new();
    for (name, data) in
        object.properties.iter().filter(|(_, it)| it.identifier_behavior() != Nonidentifier)
    {
        let value = match &data.value {
            Some(Value::IntValue(number)) => number.to_string(),
            Some(Value::UintValue(number)) => number.to_string(),
            other => format!("{other:?}"),
        };
        tiers.entry(data.identifier_priority).or_default().push((
            name.clone(),
            value,
            data.identifier_behavior(),
        ));
    }
    tiers
}

fn keys(object: &ProvenanceObject) -> Vec<Key> {
    let key = |(priority, properties): (u32, Vec<(String, String, _)>)| {
        let has_required = properties.iter().any(|it| it.2 == Required);
        let in_key = properties.into_iter().filter(|it| !has_required || it.2 == Required);
        (
            object.object_type.clone(),
            priority,
            in_key.map(|(name, value, _)| (name, value)).collect(),
        )
    };
    describe(object).into_iter().map(key).collect()
}

fn find_match<'a>(
    object: &ProvenanceObject,
    candidate: impl Fn(&Key) -> Option<(&'a Identity, &'a Tiers)>,
) -> Option<&'a Identity> {
    for key in keys(object) {
        let Some((identity, known)) = candidate(&key) else { continue };
        let mut differences = Vec::new();
        for (priority, properties) in describe(object) {
            for (name, value, behavior) in properties {
                let known = known.get(&priority).and_then(|tier| tier.properties.get(&name));
                differences
                    .extend(known.filter(|&known| *known != value).map(|_| (priority, behavior)));
            }
        }
        if differences
            .iter()
            .any(|&(priority, it)| priority <= key.1 && it != OptionalNonauthoritative)
        {
            return None;
        }
        if !differences.contains(&(key.1, OptionalNonauthoritative)) {
            return Some(identity);
        }
    }
    None
}

fn new_id(event: &ProvenanceEvent, side: &str) -> Uuid {
    Uuid::new_v5(
        &Uuid::from_slice(&event.agent_id).unwrap(),
        &[&event.event_id, side.as_bytes()].concat(),
    )
}

impl Identities {
    pub fn live(&self) -> impl Iterator<Item = Uuid> {
        self.live.iter().map(|identity| identity.id)
    }

    fn holder(&self, key: &Key) -> Option<&Identity> {
        self.live.iter().find(|it| it.tiers.values().any(|tier| tier.key == *key))
    }

    fn get(&mut self, number: u64) -> Option<&mut Identity> {
        self.live.iter_mut().find(|identity| identity.number == number)
    }

    fn end_all(&mut self, ends: impl Fn(&Identity) -> bool, remembered_at: Option<Time>) {
        let ended: Vec<_> = self.live.extract_if(.., |identity| ends(identity)).collect();
        let numbers: Vec<_> = ended.iter().map(|identity| Some(identity.number)).collect();
        for (by, at) in ended.into_iter().filter_map(|identity| Some((identity, remembered_at?))) {
            self.lost.extend(by.tiers.values().map(|tier| Lost {
                tier: tier.clone(),
                by: by.clone(),
                at,
            }));
        }
        if !numbers.is_empty() {
            let follows: &dyn Fn(&Identity) -> bool = &|it| numbers.contains(&it.follows);
            self.end_all(follows, remembered_at);
        }
    }

    pub fn expire(&mut self, seen_up_to: i64) {
        self.end_all(|identity| identity.seen <= seen_up_to, None);
    }

    pub fn rebase(&mut self) {
        self.lost.clear();
        self.live
            .iter_mut()
            .flat_map(|it| it.tiers.values_mut())
            .for_each(|tier| tier.taken = None);
    }

    pub fn resolve(&mut self, event: &ProvenanceEvent, seen: i64, most: usize) -> [Uuid; 2] {
        let (now, made_before) = ((event.boot_id, event.agent_monotonic_time), self.made);
        if self.boot.replace(event.boot_id) != self.boot {
            self.end_all(|identity| identity.scope == IdentityScope::UntilPowerOff, None);
            self.lost.clear();
        }
        self.live.iter_mut().for_each(|it| it.tiers_before_this_event = it.tiers.clone());
        let sides = [(&event.source, "s"), (&event.destination, "d")];
        let results = sides.map(|(object, side)| match object {
            Some(object) if !keys(object).is_empty() => {
                self.resolve_object(object, new_id(event, side), now, seen)
            }
            _ => (new_id(event, side), None),
        });

        let [source, destination] =
            results.map(|(_, number)| number.and_then(|it| self.get(it).cloned()));
        let newly_tracking = |it: &Identity| {
            it.number > made_before && it.scope == IdentityScope::TrackRelatedObject
        };
        for (this, other) in [(&source, &destination), (&destination, &source)] {
            if let Some(this) = this.as_ref().filter(|this| newly_tracking(this)) {
                let this = self.get(this.number).unwrap();
                this.follows =
                    other.as_ref().filter(|other| !newly_tracking(other)).map(|it| it.number);
                if this.follows.is_none() {
                    this.scope = IdentityScope::UntilPowerOff;
                }
            }
        }
        for ((object, _), (_, number)) in sides.into_iter().zip(results) {
            if object.as_ref().is_some_and(|object| object.identity_op() == IdentityOp::Destroy) {
                self.end_all(|identity| Some(identity.number) == number, Some(now));
            }
        }
        while self.live.len() > most {
            let (_, oldest) = self.live.iter().map(|it| (it.seen, it.number)).min().unwrap();
            self.end_all(|identity| identity.number == oldest, None);
        }
        results.map(|(id, _)| id)
    }

    fn resolve_object(
        &mut self,
        object: &ProvenanceObject,
        new: Uuid,
        now: Time,
        seen: i64,
    ) -> (Uuid, Option<u64>) {
        let creates = object.identity_op() == IdentityOp::Create;
        let matched = find_match(object, |key| self.holder(key).map(|it| (it, &it.tiers)));
        let (id, number) = match matched.map(|identity| (identity.id, identity.number)) {
            Some((id, number)) if creates && id == new => return (id, Some(number)),
            Some(matched) if !creates => matched,
            matched => {
                self.end_all(|it| it.id == new || Some((it.id, it.number)) == matched, Some(now));
                self.made += 1;
                let (tiers, tiers_before_this_event, follows) = Default::default();
                let (number, scope) = (self.made, object.identity_scope());
                self.live.push(Identity {
                    number,
                    id: new,
                    tiers,
                    tiers_before_this_event,
                    scope,
                    follows,
                    seen,
                });
                (new, number)
            }
        };

        for (key, described) in keys(object).into_iter().zip(describe(object).into_values()) {
            for other in self.live.iter_mut().filter(|other| other.number != number) {
                if let Some((_, tier)) =
                    other.tiers.extract_if(.., |_, tier| tier.key == key).next()
                {
                    self.lost.push(Lost { tier, by: other.clone(), at: now });
                }
            }
            let this = self.get(number).unwrap();
            let (old, by) = (this.tiers.get(&key.1).cloned(), this.clone());
            let fresh = Tier {
                key: key.clone(),
                properties: Properties::new(),
                taken: Some(now),
                by_create_or_in_place_of_another: creates || old.is_some(),
            };
            let mut tier = old.clone().filter(|old| old.key == key).unwrap_or(fresh);
            tier.properties = old.clone().map(|old| old.properties).unwrap_or_default();
            tier.properties.extend(described.into_iter().map(|(name, value, _)| (name, value)));
            this.tiers.insert(key.1, tier);
            self.lost.extend(old.filter(|old| old.key != key).map(|tier| Lost {
                tier,
                by,
                at: now,
            }));
        }
        let this = self.get(number).unwrap();
        this.seen = seen;
        if this.tiers_before_this_event.is_empty() {
            this.tiers_before_this_event = this.tiers.clone();
        }
        self.end_all(|identity| identity.tiers.is_empty(), Some(now));
        (id, Some(number))
    }

    pub fn resolve_late(&self, event: &ProvenanceEvent, stale: bool) -> [Uuid; 2] {
        let then = (event.boot_id, event.agent_monotonic_time);
        let candidate = |key: &Key| {
            let lost =
                self.lost.iter().find(|lost| !stale && lost.tier.key == *key && lost.at > then);
            let (identity, known, tier) = match lost {
                Some(lost) => (&lost.by, &lost.by.tiers_before_this_event, &lost.tier),
                None => self.holder(key).map(|it| (it, &it.tiers, &it.tiers[&key.1]))?,
            };
            let too_new =
                tier.taken > Some(then) && (stale || tier.by_create_or_in_place_of_another);
            (!too_new).then_some((identity, known))
        };
        [(&event.source, "s"), (&event.destination, "d")].map(|(object, side)| match object {
            Some(object) if !keys(object).is_empty() => {
                find_match(object, candidate).map_or(Uuid::nil(), |it| it.id)
            }
            _ => new_id(event, side),
        })
    }
}
