use fangate_map_messages::Refusal;
use fangate_map_messages::typed::{
    ClientMessage, Error, MAX_DEPTH, decode, decode_request, encode, find_collision, variant_of,
};
use fangate_map_types::Schema;
use serde::{Deserialize, Serialize};

use crate::samples::{Everything, Tree, everything, malformed, new, old, tree};

#[test]
fn every_shape_comes_back() {
    assert_eq!(decode(&encode(&everything())), Ok(everything()));
}

#[test]
fn a_position_is_three_numbers() {
    let position = fangate_map_messages::Vec3::new(1.0, 2.5, -3.0);
    assert_eq!(encode(&position), encode(&(1.0_f32, 2.5_f32, -3.0_f32)));
    assert_eq!(decode(&encode(&position)), Ok(position));
}

/// Shipped clients depend on these bytes, which `docs/game/messages.md` explains.
#[test]
fn the_bytes_are_those_of_the_manual() {
    let bytes = hex::encode(encode(&old::Request::Buy { item: "axe".into(), count: 300 }));
    assert_eq!(bytes, "10fcea600cb4798b036178656100c7ac02");
}

#[test]
fn new_rules_read_an_old_client() {
    let buy = encode(&old::Request::Buy { item: "axe".into(), count: 2 });
    let expected = new::Request::Buy { coupon: None, count: 2, gift: false, item: "axe".into() };
    assert_eq!(decode(&buy), Ok(expected));
    assert_eq!(decode(&encode(&old::Request::Ranks)), Ok(new::Request::Ranks { page: 0 }));
}

#[test]
fn a_field_that_was_not_sent_has_its_default_or_else_zero() {
    #[derive(Debug, Default, PartialEq, Deserialize)]
    struct Inner {
        count: u32,
        position: [f32; 3],
    }
    #[derive(Debug, Default, PartialEq, Deserialize)]
    struct Grown {
        text: String,
        inner: Inner,
        list: Vec<u8>,
        #[serde(default = "seven")]
        count: u32,
    }
    fn seven() -> u32 {
        7
    }
    let grown = || Grown { count: 7, ..Grown::default() };
    assert_eq!(decode(&encode(&[(); 2])), Ok(vec![grown(), grown()]));
}

#[test]
fn an_enum_that_was_not_sent_needs_a_default() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Grown {
        mood: old::Mood,
    }
    assert!(decode::<Grown>(&encode(&())).unwrap_err().to_string().contains("`Mood`"));
}

#[test]
fn old_rules_read_a_new_client() {
    let buy =
        new::Request::Buy { coupon: Some("x".into()), count: 2, gift: true, item: "axe".into() };
    assert_eq!(decode(&encode(&buy)), Ok(old::Request::Buy { item: "axe".into(), count: 2 }));
    assert_eq!(decode(&encode(&new::Request::Ranks { page: 3 })), Ok(old::Request::Ranks));
}

#[test]
fn a_variant_from_a_newer_client_is_refused_without_counting_towards_a_kick() {
    let dance = encode(&new::Request::Dance);
    assert_eq!(decode_request::<old::Request>(old::Request::KIND, &dance), Err(Refusal::Other));
}

#[test]
fn an_enum_can_catch_unknown_variants() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum Tolerant {
        #[serde(other)]
        Other,
    }
    assert_eq!(decode(&encode(&new::Notice::Page(1))), Ok(Tolerant::Other));
}

#[test]
fn the_rules_refuse_another_kind_and_floats_that_are_not_finite() {
    assert_eq!(decode_request::<Everything>(201, &encode(&everything())), Err(Refusal::Malformed));
    for floats in [(f32::NAN, 0.0), (0.0, f64::INFINITY)] {
        let payload = encode(&Everything { floats, ..everything() });
        assert!(decode::<Everything>(&payload).is_ok());
        assert_eq!(decode_request::<Everything>(200, &payload), Err(Refusal::Malformed));
    }
}

#[test]
fn a_number_that_does_not_fit_or_has_changed_its_type_is_refused() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Holder<T> {
        value: T,
    }
    assert!(decode::<Holder<u16>>(&encode(&Holder { value: 70_000_u32 })).is_err());
    assert!(decode::<Holder<u32>>(&encode(&Holder { value: "" })).is_err());
}

#[test]
fn malformed_bytes_are_refused_with_their_cause() {
    for (cause, payload) in malformed() {
        let error = decode::<Everything>(&payload).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}, in place of {cause}");
    }
}

#[test]
fn a_payload_shows_its_variant_to_the_profile() {
    let (_, variants) = Schema::of::<old::Request, old::Notice>().unwrap().client_variants();
    let buy = encode(&old::Request::Buy { item: "a".repeat(200), count: 1 });
    assert!(variants.contains(&(variant_of(&buy).unwrap(), "Buy")));
}

#[test]
fn depth_has_a_limit() {
    assert!(decode::<Tree>(&encode(&tree(MAX_DEPTH - 1))).is_ok());
    let too_deep = decode::<Tree>(&encode(&tree(MAX_DEPTH)));
    assert_eq!(too_deep, Err(Error::Malformed("values that are nested too deeply")));
}

#[test]
fn a_list_has_no_more_items_than_its_payload_has_bytes() {
    let payload = encode(&vec![(); 100]);
    assert_eq!(payload.len(), 101);
    assert_eq!(decode::<Vec<()>>(&payload).map(|it| it.len()), Ok(100));
}

#[test]
fn names_with_one_hash_are_found() {
    let names: Vec<_> = (0..20_000).map(|number| format!("field_{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    assert_eq!(find_collision(&names[..300]), None);
    assert!(find_collision(&names).unwrap().contains("`field_1725` and `field_5310`"));
}

/// Whatever parses also encodes to something that parses to the same value.
#[test]
fn fuzz_typed_messages() {
    let whole = encode(&Everything { texts: vec!["ü".into()], ..everything() });
    bolero::check!().for_each(|input: &[u8]| {
        let mut damaged = whole.clone();
        for [low, high, byte] in input.as_chunks().0.iter().take(3) {
            damaged[usize::from(u16::from_le_bytes([*low, *high])) % whole.len()] = *byte;
        }
        for payload in [input, &damaged] {
            if let Ok(message) = decode_request::<Everything>(Everything::KIND, payload) {
                assert_eq!(decode(&encode(&message)), Ok(message));
            }
        }
    });
}
