//! Naming a claim, and requiring values of it.

use std::collections::BTreeMap;
use std::path::Path;

use fangate_config::{Toml, Value};
use serde_json::Value as Json;

/// The claim of this name, or at this path if the name starts with `/` (RFC 6901).
pub(super) fn find<'a>(payload: &'a Json, name: &str) -> Option<&'a Json> {
    let claim = if name.starts_with('/') { payload.pointer(name) } else { payload.get(name) };
    claim.filter(|claim| !claim.is_null())
}

/// Puts a claim where [`find`] finds it.
pub(super) fn put(payload: &mut Json, name: &str, claim: Json) {
    let steps = match name.strip_prefix('/') {
        Some(path) => {
            path.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
        }
        None => vec![name.to_owned()],
    };
    let mut place = payload;
    for step in steps {
        if !place.is_object() {
            *place = Json::Null;
        }
        place = &mut place[step];
    }
    *place = claim;
}

/// What claims a token must have, by their names or paths.
#[derive(Debug, Clone, Default)]
pub struct RequiredClaims(BTreeMap<String, Requirement>);

/// The values are strings, whole numbers and booleans. The empty string stands for an absent claim.
#[derive(Debug, Clone)]
enum Requirement {
    OneOf(Vec<Toml>),
    NoneOf(Vec<Toml>),
}

impl RequiredClaims {
    /// The name of the first claim that is not as required.
    pub(super) fn first_unmet(&self, payload: &Json) -> Option<&str> {
        let unmet = self.0.iter().find(|(name, requirement)| {
            let is_held = |value| holds(name, find(payload, name), value);
            match requirement {
                Requirement::OneOf(values) => !values.iter().any(is_held),
                Requirement::NoneOf(values) => values.iter().any(is_held),
            }
        });
        unmet.map(|(name, _)| name.as_str())
    }

    /// Whether there is a requirement on the claim at `path`, by its name or by that path.
    pub(super) fn mentions(&self, path: &str) -> bool {
        let name = path.strip_prefix('/').filter(|name| !name.contains('/'));
        self.0.contains_key(path) || name.is_some_and(|name| self.0.contains_key(name))
    }

    /// Sets each claim that a minted token lacks to the first allowed value.
    pub(super) fn fulfil(&self, payload: &mut Json) {
        for (name, requirement) in &self.0 {
            if let Requirement::OneOf(values) = requirement
                && find(payload, name).is_none()
                && values[0].as_str() != Some("")
            {
                put(payload, name, serde_json::json!(values[0]));
            }
        }
    }
}

/// An array holds each of its items, and `scope` each of its words (RFC 8693, section 4.2).
fn holds(name: &str, claim: Option<&Json>, wanted: &Toml) -> bool {
    match claim {
        None => wanted.as_str() == Some(""),
        Some(Json::Array(items)) => items.iter().any(|item| holds("", Some(item), wanted)),
        Some(Json::String(words)) if matches!(name, "scope" | "scp") => {
            words.split(' ').any(|word| word == text(wanted))
        }
        // Providers differ in whether they quote `true` and numbers, so both are compared as text.
        Some(Json::String(claim)) => *claim == text(wanted),
        Some(claim @ (Json::Bool(_) | Json::Number(_))) => claim.to_string().eq(&text(wanted)),
        Some(Json::Null | Json::Object(_)) => false,
    }
}

fn text(value: &Toml) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Requirement {
    fn read(value: &Toml) -> Option<Self> {
        let list = |value: &Toml| {
            let values = value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
            values.iter().all(|it| it.is_str() || it.is_integer() || it.is_bool()).then_some(values)
        };
        match value.as_table() {
            Some(table) if table.len() == 1 => list(table.get("not")?).map(Self::NoneOf),
            Some(_) => None,
            None => list(value).filter(|values| !values.is_empty()).map(Self::OneOf),
        }
    }

    fn show(&self) -> Toml {
        match self {
            Self::OneOf(values) => Toml::Array(values.clone()),
            Self::NoneOf(values) => crate::fields::table([("not", Toml::Array(values.clone()))]),
        }
    }
}

impl Value for RequiredClaims {
    const PLACEHOLDER: &'static str = "CLAIM=VALUE";

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        // A flag or a variable gives what is between a table's braces.
        let value = match value.as_str() {
            Some(text) => format!("{{{text}}}").parse().ok(),
            None => Some(value.clone()),
        };
        let Some(Toml::Table(table)) = value else {
            return Err(r#"expected claims and their values, such as { role = "player" }"#.into());
        };
        let read = |(name, value): (String, Toml)| match Requirement::read(&value) {
            Some(requirement) => Ok((name, requirement)),
            None => Err(format!(
                r#"{name:?} needs a value, a list of values or {{ not = VALUES }}; name a nested claim by its path, such as "/firebase/tenant""#
            )),
        };
        table.into_iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    fn show(&self) -> Toml {
        Toml::Table(self.0.iter().map(|(name, it)| (name.clone(), it.show())).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<RequiredClaims, String> {
        RequiredClaims::read(&text.into(), Path::new(""))
    }

    fn admits(required: &str, payload: Json) -> bool {
        read(required).unwrap().first_unmet(&payload).is_none()
    }

    #[test]
    fn a_required_value_must_be_there() {
        assert!(admits("is_anonymous = false", json!({ "is_anonymous": false })));
        assert!(!admits("is_anonymous = false", json!({ "is_anonymous": true })));
        assert!(!admits("is_anonymous = false", json!({})));
    }

    #[test]
    fn a_quoted_boolean_is_that_boolean() {
        assert!(admits("email_verified = true", json!({ "email_verified": "true" })));
        assert!(!admits("guest = { not = 'true' }", json!({ "guest": true })));
    }

    #[test]
    fn an_array_and_a_scope_hold_each_of_their_parts() {
        assert!(admits("groups = 'beta'", json!({ "groups": ["staff", "beta"] })));
        assert!(admits("scope = 'play'", json!({ "scope": "openid play" })));
        assert!(!admits("scope = 'play'", json!({ "scope": "openid replay" })));
        assert!(!admits("role = 'player'", json!({ "role": "former player" })));
    }

    #[test]
    fn the_empty_string_stands_for_an_absent_claim() {
        assert!(admits("client_id = ['', 'ours']", json!({})));
        assert!(!admits("email = { not = '' }", json!({ "email": null })));
    }

    #[test]
    fn a_dotted_key_is_refused_with_the_way_to_write_it() {
        assert!(read("firebase.tenant = 'a'").unwrap_err().contains("/firebase/tenant"));
    }

    #[test]
    fn fuzz_required_claims() {
        bolero::check!().with_type::<String>().for_each(|text| {
            if let Ok(required) = read(text) {
                let mut payload = json!({});
                required.fulfil(&mut payload);
                required.first_unmet(&payload);
            }
        });
    }
}
