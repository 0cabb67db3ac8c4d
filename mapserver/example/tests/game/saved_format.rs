//! The changes that `docs/game/saved-format.md` shows, each deployed under a player.

use fangate_map::world::WorldBuilder;
use fangate_map::world::sim::{Stage, StartError};
use fangate_map::{
    Actor, Call, CallResult, Callee, Rules, from_message_pack, json, to_message_pack,
};
use serde::{Deserialize, Serialize};

use crate::support::{Content, World};

#[derive(Default, Serialize, Deserialize)]
struct HeroV0 {
    gold: u64,
    title: String,
}

#[derive(Default, Serialize, Deserialize)]
struct WithGems {
    gold: u64,
    title: String,
    #[serde(default)]
    gems: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Renamed {
    #[serde(rename = "gold")]
    coins: u64,
    title: String,
}

#[derive(Default, Serialize, Deserialize)]
struct WithoutTitle {
    gold: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct HeroV1 {
    copper: u64,
    title: String,
}

/// Rules with this state and these further methods. Their calls set the state, and show it.
macro_rules! rules {
    ($name:ident, $state:ty, $($method:item)*) => {
        struct $name;

        impl Rules for $name {
            type State = $state;
            fangate_map::saved_with_serde!(State);

            fn game(&self) -> &str {
                "guide"
            }

            fn call(&self, state: &mut $state, _: &mut Actor, call: &Call) -> CallResult {
                if call.name() == "set" {
                    *state = call.arguments()?;
                }
                Ok(json!(state))
            }

            $($method)*
        }
    };
}

rules! { First, HeroV0, }
rules! { AddsGems, WithGems, }
rules! { Renames, Renamed, }
rules! { RemovesTitle, WithoutTitle, }
rules! {
    Second,
    HeroV1,
    fn version(&self) -> u32 {
        1 // The default is 0.
    }
    fn migrate(&self, version: u32, saved: &[u8]) -> Option<Vec<u8>> {
        match version {
            0 => {
                let HeroV0 { gold, title } = from_message_pack(saved).ok()?;
                Some(to_message_pack(&HeroV1 { copper: gold.checked_mul(100)?, title }))
            }
            _ => None,
        }
    }
}
rules! {
    Bridge,
    HeroV0,
    fn migrate(&self, version: u32, saved: &[u8]) -> Option<Vec<u8>> {
        match version {
            1 => {
                let HeroV1 { copper, title } = from_message_pack(saved).ok()?;
                Some(to_message_pack(&HeroV0 { gold: copper / 100, title }))
            }
            _ => None,
        }
    }
}

fn builder(rules: impl Rules) -> WorldBuilder {
    World::builder(Content::default()).rules(rules)
}

fn call(stage: &mut Stage, call: Call) -> String {
    stage.call(Content::default().name(), Callee::User("ada".into()), call).unwrap().to_string()
}

/// The first rules, with Ada in play.
fn with_ada() -> Stage {
    let mut stage = Stage::realm(1);
    stage.start(builder(First), Vec::new()).unwrap();
    stage.settle();
    stage.login("ada");
    stage.settle();
    call(&mut stage, Call::new("set", json!({ "gold": 7, "title": "Bold" })));
    stage
}

/// Gives Ada's state under the new rules, which have then saved it.
fn deploy(stage: &mut Stage, rules: impl Rules) -> Result<String, StartError> {
    stage.deploy_with(builder(rules), Vec::new())?;
    stage.settle();
    Ok(call(stage, Call::new("show", json!({}))))
}

const AT_FIRST: &str = r#"{"gold":7,"title":"Bold"}"#;

#[test]
fn an_added_field_has_its_default_and_old_rules_drop_it() {
    let mut stage = with_ada();
    assert_eq!(deploy(&mut stage, AddsGems).unwrap(), r#"{"gems":0,"gold":7,"title":"Bold"}"#);
    call(&mut stage, Call::new("set", json!({ "gold": 7, "title": "Bold", "gems": 3 })));
    assert_eq!(deploy(&mut stage, First).unwrap(), AT_FIRST);
    assert!(deploy(&mut stage, AddsGems).unwrap().contains(r#""gems":0"#));
}

#[test]
fn a_field_that_keeps_its_stored_name_goes_both_ways() {
    let mut stage = with_ada();
    assert_eq!(deploy(&mut stage, Renames).unwrap(), AT_FIRST);
    assert_eq!(deploy(&mut stage, First).unwrap(), AT_FIRST);
}

#[test]
fn rules_that_need_a_removed_field_cannot_come_back() {
    let mut stage = with_ada();
    assert_eq!(deploy(&mut stage, RemovesTitle).unwrap(), r#"{"gold":7}"#);
    deploy(&mut stage, First).unwrap_err();
}

#[test]
fn only_rules_that_convert_a_new_version_can_come_back() {
    let mut stage = with_ada();
    assert_eq!(deploy(&mut stage, Bridge).unwrap(), AT_FIRST);
    assert_eq!(deploy(&mut stage, Second).unwrap(), r#"{"copper":700,"title":"Bold"}"#);
    deploy(&mut stage, First).unwrap_err();
    assert_eq!(deploy(&mut stage, Bridge).unwrap(), AT_FIRST);
}
