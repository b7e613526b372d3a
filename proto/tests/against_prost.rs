//! The scanner must read what a decoder reads, and a stamped event must always decode.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;
use provstream_proto::property_data::Value;
use provstream_proto::*;
use uuid::Uuid;

/// A field with a number that the contract uses at some level, or one just past those.
fn field(
    inner: impl Strategy<Value = Vec<u8>> + Clone,
    messages: &'static [u64],
    varints: &'static [u64],
    bytes: &'static [u64],
) -> impl Strategy<Value = Vec<u8>> + Clone {
    let tagged = |number: u64, wire_type: u64, write: &dyn Fn(&mut Vec<u8>)| {
        let mut out = Vec::new();
        put_varint(&mut out, number << 3 | wire_type);
        write(&mut out);
        out
    };
    let one_of = |numbers: &'static [u64]| prop::sample::select([numbers, &[12]].concat());
    let text = prop::sample::select(vec![&b""[..], b"a", b"b", "é".as_bytes(), &[b'c'; 200]]);
    prop_oneof![
        40 => (one_of(messages), inner).prop_map(move |(n, it)| tagged(n, 2, &|out| put_bytes(out, &it))),
        20 => (one_of(varints), prop_oneof![0..4u64, any::<u64>()]).prop_map(move |(n, it)| tagged(n, 0, &|out| put_varint(out, it))),
        20 => (one_of(bytes), text).prop_map(move |(n, it)| tagged(n, 2, &|out| put_bytes(out, it))),
        2 => any::<[u8; 8]>().prop_map(move |it| tagged(5, 1, &|out| out.extend(it))),
        2 => Just(b"\x63\x08\x01\x6b\x6c\x64".to_vec()),
    ]
}

/// Fields in any order and any number of times, and now and then a damaged byte or a cut.
fn wire_bytes() -> impl Strategy<Value = Vec<u8>> {
    let message = |field: BoxedStrategy<Vec<u8>>, most| {
        vec(field, 0..most).prop_map(|it| it.concat()).boxed()
    };
    let data = message(field(Just(Vec::new()), &[], &[2, 3, 4, 7, 8], &[1, 6]).boxed(), 4);
    let entry = message(field(data, &[2], &[], &[1]).boxed(), 4);
    let object = message(field(entry.clone(), &[2], &[3, 4], &[1, 5]).boxed(), 12);
    let fields =
        prop_oneof![field(object, &[7, 8], &[3, 4, 10], &[1, 2, 6]), field(entry, &[9], &[], &[])];
    (message(fields.boxed(), 8), 0..6, any::<prop::sample::Index>(), any::<u8>()).prop_map(
        |(mut bytes, damage, at, byte)| {
            match (damage, bytes.len()) {
                (0, length @ 1..) => bytes[at.index(length)] = byte,
                (1, length @ 1..) => bytes.truncate(at.index(length)),
                _ => {}
            }
            bytes
        },
    )
}

fn properties(views: &Properties) -> BTreeMap<String, PropertyData> {
    let decoded = |view: &PropertyView| {
        let value = match view.value {
            ValueView::None => None,
            ValueView::String(text) => Some(text.as_str().into()),
            ValueView::Int(number) => Some(number.into()),
            ValueView::Uint(number) => Some(number.into()),
            ValueView::Bool(truth) => Some(truth.into()),
            ValueView::Double(number) => Some(number.into()),
            ValueView::Bytes(bytes) => Some(Value::BytesValue(bytes.to_vec())),
        };
        let data = PropertyData {
            value,
            identifier_behavior: view.behavior,
            identifier_priority: view.priority,
        };
        (view.name.as_str().to_owned(), data)
    };
    let map: BTreeMap<_, _> = views.iter().map(decoded).collect();
    assert_eq!(map.len(), views.len(), "a name occurs twice");
    map
}

fn decoded(view: &EventView) -> ProvenanceEvent {
    let object = |view: &ObjectView| ProvenanceObject {
        object_type: view.object_type.as_str().to_owned(),
        properties: properties(&view.properties),
        identity_op: view.op,
        identity_scope: view.scope,
        persistent_identifier: view.persistent_identifier.to_vec(),
    };
    ProvenanceEvent {
        event_id: view.event_id.to_vec(),
        agent_id: view.agent_id.to_vec(),
        boot_id: view.boot_id,
        agent_monotonic_time: view.agent_monotonic_time,
        timestamp: view.timestamp,
        event_type: view.event_type.as_str().to_owned(),
        source: view.source.as_ref().map(object),
        destination: view.destination.as_ref().map(object),
        properties: properties(&view.properties),
        late: view.late,
    }
}

proptest! {
    // PROPTEST_CASES sets the number of cases.
    #![proptest_config(ProptestConfig {
        cases: ProptestConfig::default().cases.max(5000),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn both_read_the_same(mut bytes in wire_bytes(), late: bool) {
        prop_assume!(bytes.first() != Some(&0), "a frame, which prost does not know");
        let (ours, theirs) = (EventView::parse(&bytes).map(|view| decoded(&view)), ProvenanceEvent::decode(&*bytes));
        // As bytes, so that NaN equals itself.
        let encoded = |event: Option<&ProvenanceEvent>| event.map(Message::encode_to_vec);
        prop_assert_eq!(encoded(ours.as_ref().ok()), encoded(theirs.as_ref().ok()), "{:?} {:?}", ours, theirs);

        if let Ok(mut event) = theirs {
            let id = Uuid::from_u128(7);
            let ids = [&mut event.source, &mut event.destination].map(|object| {
                object.as_mut()?.persistent_identifier = id.as_bytes().to_vec();
                Some(id)
            });
            stamp(&mut bytes, ids, Some(late));
            let stamped = ProvenanceEvent::decode(&*bytes).ok();
            prop_assert_eq!(encoded(stamped.as_ref()), encoded(Some(&ProvenanceEvent { late, ..event })));
        }
    }
}
