use std::collections::BTreeMap;

use fangate_map_messages::typed::{ClientMessage, ServerMessage};
use fangate_map_types::Schema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::samples::{Everything, new, old};

#[derive(Serialize, Deserialize)]
enum Request<T> {
    Use { item: T },
}

impl<T: Serialize + DeserializeOwned> ClientMessage for Request<T> {}

#[derive(Serialize, Deserialize)]
struct Silence;

impl ServerMessage for Silence {}

#[track_caller]
fn assert_refused<T: Serialize + DeserializeOwned>(words: &[&str]) {
    let error = Schema::of::<Request<T>, Silence>().unwrap_err().to_string();
    for word in words.iter().chain(&["at `Request.Use.item"]) {
        assert!(error.contains(word), "{word} is not in: {error}");
    }
}

#[test]
fn a_type_without_a_fixed_shape_is_named() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u32),
    }
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Internal {
        One,
    }
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type", content = "value")]
    enum Adjacent {
        One(u32),
    }
    assert_refused::<Vec<Untagged>>(&["Untagged", "no fixed shape"]);
    assert_refused::<Internal>(&["Internal", "no fixed shape"]);
    assert_refused::<Adjacent>(&["Adjacent"]);
    assert_refused::<serde_json::Value>(&["serde_json::value::Value"]);
}

#[test]
fn a_flattened_struct_is_named() {
    #[derive(Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        rest: BTreeMap<String, u32>,
    }
    assert_refused::<Flat>(&["Flat", "flatten"]);
}

#[test]
fn what_a_client_cannot_hold_is_named() {
    assert_refused::<u128>(&["`u128`", "128-bit"]);
    assert_refused::<BTreeMap<Option<u32>, u32>>(&["BTreeMap", "key"]);
}

#[test]
fn a_newtype_that_contains_itself_is_named() {
    #[derive(Serialize, Deserialize)]
    struct Nest(Vec<Nest>);
    assert_refused::<Nest>(&["Nest", "contains itself"]);
}

#[test]
fn two_types_of_one_name_are_both_named() {
    assert_refused::<(old::Mood, new::Mood)>(&["old::Mood", "new::Mood", "rename"]);
}

#[test]
fn an_alias_of_a_variant_is_named() {
    #[derive(Serialize, Deserialize)]
    enum Aliased {
        #[serde(alias = "Former")]
        Present,
    }
    assert_refused::<Aliased>(&["Aliased", "alias"]);
}

#[test]
fn an_alias_of_a_field_is_left_out() {
    let types = Schema::of::<Everything, Everything>().unwrap().declarations();
    assert!(types.contains("renamed: number") && !types.contains("former_name"), "{types}");
}

#[test]
fn a_namespace_is_checked() {
    let schema = Schema::of::<old::Request, old::Notice>().unwrap();
    assert!(schema.csharp("My.Game").unwrap().contains("namespace My.Game"));
    for namespace in ["", "my game", "class", "A..B", "A{"] {
        assert!(schema.csharp(namespace).unwrap_err().to_string().contains("namespace"));
    }
}
