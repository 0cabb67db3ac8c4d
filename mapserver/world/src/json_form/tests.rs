use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::Address;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Item {
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    charges: Option<u8>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct State {
    gold: u64,
    debt: i64,
    huge: u128,
    speed: f32,
    limit: f64,
    bag: Vec<Item>,
    notes: HashMap<String, u32>,
    owed: BTreeMap<Address, u64>,
    tiles: BTreeMap<(i8, i8), bool>,
}

fn state() -> State {
    State {
        gold: u64::MAX - 1,
        debt: i64::MIN + 1,
        huge: u128::MAX - 1,
        speed: 0.1,
        limit: f64::INFINITY,
        bag: vec![Item { name: "wand".into(), charges: Some(3) }],
        notes: ["$bytes", "a", "b", "c"].map(String::from).into_iter().zip(1..).collect(),
        owed: BTreeMap::from([(Address::character("ada", "mage"), 5)]),
        tiles: BTreeMap::from([((-1, 2), true)]),
    }
}

fn exported() -> Value {
    JsonForm::message_pack::<State>().to_json(&to_message_pack(&state())).unwrap()
}

fn import(json: &Value) -> Result<State, String> {
    let json = parse_json(&printable(&json.to_string()))?;
    from_message_pack(&JsonForm::message_pack::<State>().from_json(&json)?)
}

#[test]
fn an_unedited_state_comes_back_the_same() {
    let json = exported();
    assert_eq!(json["gold"].to_string(), "18446744073709551614");
    assert_eq!(json["speed"].to_string(), "0.1");
    assert_eq!(import(&json), Ok(state()));
}

#[test]
fn a_wrong_edit_is_refused_with_its_path_and_its_cause() {
    for (pointer, value, words) in [
        ("/gold", json!(-1), "at `gold`: invalid value: integer `-1`, expected u64"),
        ("/gold", json!(1.8e19), "at `gold`: invalid type: floating point"),
        ("/gold", json!("5"), "at `gold`: the value has the wrong type"),
        ("/bag/0/charges", json!(256), "at `bag[0].charges`: invalid value: integer `256`"),
        ("/bag/0", json!({ "name": "wand", "charge": 0 }), "at `bag.charge`: unknown key"),
        ("/bag/0", json!({ "nam": "wand" }), "at `bag[0]`: missing field `name`"),
        ("/speed", json!(1e99), "at `speed`: the number is too large"),
        ("/tiles", json!({ "$pairs": [[[1, 1], true], [[1, 1], false]] }), "[1,1] twice"),
    ] {
        let mut json = exported();
        *json.pointer_mut(pointer).unwrap() = value;
        let message = import(&json).unwrap_err();
        assert!(message.contains(words), "{words:?} is not in: {message}");
    }
}

#[test]
fn a_mistyped_key_beside_a_flattened_field_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        item: Item,
    }
    for form in [JsonForm::message_pack::<Flat>(), JsonForm::json::<Flat>()] {
        form.from_json(&json!({ "name": "wand", "charges": null })).unwrap();
        let message = form.from_json(&json!({ "name": "wand", "charge": 1 })).unwrap_err();
        assert!(message.contains("`charge`"), "{message}");
    }
}

#[test]
fn a_key_that_is_there_twice_is_refused_with_its_line() {
    let message = parse_json("{\"bag\": [{\"a\": 1,\n\"a\": 2}]}").unwrap_err();
    assert!(message.contains("duplicate field `a` at line 2"), "{message}");
}

#[test]
fn nothing_in_printed_json_acts_on_a_terminal() {
    let json = json!("\u{1b}[2J\u{9b}\u{7f}\u{202e}\u{e0001} Zoe\u{308} 李");
    let text = printable(&json.to_string());
    assert_eq!(text, "\"\\u001b[2J\\u009b\\u007f\\u202e\\udb40\\udc01 Zoe\u{308} 李\"");
    assert_eq!(parse_json(&text), Ok(json));
}

#[test]
fn no_bytes_cause_a_panic() {
    bolero::check!().for_each(|bytes: &[u8]| {
        let form = JsonForm::message_pack::<State>();
        let _ = form.to_json(bytes);
        let parsed = parse_json(&String::from_utf8_lossy(bytes));
        for json in [message_pack::to_json(bytes), parsed].iter().flatten() {
            let _ = form.from_json(json);
        }
    });
}
