//! The changes that `docs/game/saved-format.md` shows, each deployed under a player.

use fangate_map::world::sim::{Stage, StartError};
use fangate_map::world::{Settings, WorldBuilder};
use fangate_map::{
    Actor, Call, CallResult, Callee, Mail, Rules, Service, ServiceContext, Services,
    from_message_pack, json, to_message_pack,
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
struct NeedsGems {
    gold: u64,
    title: String,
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
rules! { LacksDefault, NeedsGems, }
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

const WITH_GEMS: &str = r#"{"gems":3,"gold":7,"title":"Bold"}"#;

fn with_gems() -> Stage {
    let mut stage = with_ada();
    deploy(&mut stage, AddsGems).unwrap();
    call(&mut stage, Call::new("set", json!({ "gold": 7, "title": "Bold", "gems": 3 })));
    stage
}

fn dropping(field: &str, rules: impl Rules) -> WorldBuilder {
    let mut settings = Settings::default();
    settings.drop_fields = vec![field.into()];
    builder(rules).settings(settings)
}

#[track_caller]
fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

/// Starts these rules in place of the running ones, which takes no proof, and has Ada log in again.
fn restart_with(stage: &mut Stage, rules: impl Rules) {
    let map = Content::default().name().to_owned();
    stage.stop(&map);
    stage.run_until(|stage| !stage.is_running(&map));
    stage.start(builder(rules), Vec::new()).unwrap();
    stage.settle();
    stage.login("ada");
    stage.settle();
}

#[test]
fn an_added_field_has_its_default_and_old_rules_can_come_back_while_it_is_empty() {
    let mut stage = with_ada();
    assert_eq!(deploy(&mut stage, AddsGems).unwrap(), r#"{"gems":0,"gold":7,"title":"Bold"}"#);
    assert_eq!(deploy(&mut stage, First).unwrap(), AT_FIRST);
}

#[test]
fn a_rollback_that_would_drop_a_value_is_refused() {
    let mut stage = with_gems();
    let refusal = deploy(&mut stage, First).unwrap_err();
    assert_says(refusal, &["\"ada\"", "would drop its stored field \"gems\"", "`drop_fields`"]);
    stage.deploy_with(dropping("title", First), Vec::new()).unwrap_err();
    assert_eq!(deploy(&mut stage, AddsGems).unwrap(), WITH_GEMS);
}

#[test]
fn a_login_under_older_rules_is_refused_and_loses_nothing() {
    let mut stage = with_gems();
    restart_with(&mut stage, First);
    assert_says(stage.take_problems().concat(), &["would drop its stored field \"gems\""]);
    restart_with(&mut stage, AddsGems);
    assert_eq!(call(&mut stage, Call::new("show", json!({}))), WITH_GEMS);
}

#[test]
fn a_new_field_without_a_default_is_named_by_the_deploy_and_the_login() {
    let words = ["missing field `gems`", "`#[serde(default)]`"];
    let mut stage = with_ada();
    assert_says(deploy(&mut stage, LacksDefault).unwrap_err(), &words);
    restart_with(&mut stage, LacksDefault);
    assert_says(stage.take_problems().concat(), &words);
}

/// Rules whose service has this state.
macro_rules! rules_with_bank {
    ($name:ident, $state:ty) => {
        impl Service for $state {
            fangate_map::saved_with_serde!(Self);

            fn mail(&mut self, _: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
                Err(mail)
            }

            fn call(&mut self, _: &mut ServiceContext, call: &Call) -> CallResult {
                *self = call.arguments()?;
                Ok(json!(self))
            }
        }

        rules! {
            $name,
            HeroV0,
            fn services(&self, services: &mut Services) {
                services.add("bank", <$state>::default());
            }
        }
    };
}

rules_with_bank!(OldBank, HeroV0);
rules_with_bank!(NewBank, WithGems);

#[test]
fn a_services_field_is_dropped_only_on_purpose() {
    let mut stage = with_ada();
    deploy(&mut stage, NewBank).unwrap();
    let set = Call::new("set", json!({ "gold": 1, "title": "", "gems": 3 }));
    stage.call(Content::default().name(), Callee::Service("bank".into(), None), set).unwrap();
    assert_says(deploy(&mut stage, OldBank).unwrap_err(), &["\"bank\"", "field \"gems\""]);
    stage.deploy_with(dropping("gems", OldBank), Vec::new()).unwrap();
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
    assert_says(deploy(&mut stage, RemovesTitle).unwrap_err(), &["add \"title\" to the setting"]);
    stage.deploy_with(dropping("title", RemovesTitle), Vec::new()).unwrap();
    stage.settle();
    assert_eq!(call(&mut stage, Call::new("show", json!({}))), r#"{"gold":7}"#);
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
