//! Where in a token its routes, channels and data are, and what it has without them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use fangate_config::text_value;
use fangate_wire::link::split_address;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Claims;
use crate::GatewaySettings;

/// A route's name and address.
#[derive(Debug, Clone)]
pub struct DefaultRoute(String, String);

impl FromStr for DefaultRoute {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (name, address) = text.split_once('=').ok_or(())?;
        let route = Self(name.trim().into(), address.trim().into());
        if route.0.is_empty() || split_address(&route.1).is_none() { Err(()) } else { Ok(route) }
    }
}

impl fmt::Display for DefaultRoute {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}={}", self.0, self.1)
    }
}

text_value!(DefaultRoute, "NAME=ADDRESS", "a name and an address, such as world=oman");

/// Who has signed a token.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signer {
    Studio,
    /// Its users may be able to edit claims, so only those that the operator names count.
    Provider,
}

#[derive(Clone)]
pub(super) struct Layout {
    /// Each usual name, with the one that the settings give it.
    names: [(&'static str, Option<String>); 3],
    default_routes: Vec<DefaultRoute>,
    default_channels: Vec<String>,
}

impl Layout {
    pub fn new(settings: &GatewaySettings) -> Self {
        Self {
            names: [
                ("routes", settings.routes_claim.clone()),
                ("channels", settings.channels_claim.clone()),
                ("data", settings.data_claim.clone()),
            ],
            default_routes: settings.default_routes.clone(),
            default_channels: settings.default_channels.clone(),
        }
    }

    /// `None` if a claim has the wrong type, or there is neither a claim for routes nor a default.
    pub fn read(&self, payload: &Value, signer: Signer) -> Option<Claims> {
        let [routes, channels, data] = self.names.each_ref().map(|(usual, named)| {
            let claim = match named {
                Some(path) if path.starts_with('/') => payload.pointer(path),
                Some(name) => payload.get(name),
                None => payload.get(usual).filter(|_| signer == Signer::Studio),
            };
            claim.filter(|claim| !claim.is_null())
        });
        let sub = match &payload["sub"] {
            Value::String(user) => user.clone(),
            Value::Number(number) if !number.is_f64() => number.to_string(),
            _ => return None,
        };
        let defaults = self
            .default_routes
            .iter()
            .map(|DefaultRoute(name, address)| (name.clone(), address.clone()));
        let mut all_routes: BTreeMap<_, _> = defaults.collect();
        match routes {
            Some(routes) => all_routes.append(&mut typed(routes)?),
            None if all_routes.is_empty() => return None,
            None => {}
        }
        let mut all_channels: Vec<String> = channels.map_or(Some(Vec::new()), typed)?;
        for channel in &self.default_channels {
            if !all_channels.contains(channel) {
                all_channels.push(channel.clone());
            }
        }
        Some(Claims { sub, routes: all_routes, channels: Some(all_channels), data: data.cloned() })
    }

    /// Moves a minted token's claims to where they are read.
    pub fn arrange(&self, payload: &mut Value) {
        let mut take = |usual: &str| payload.as_object_mut()?.remove(usual);
        let moved =
            self.names.iter().filter_map(|(usual, named)| Some((named.as_ref()?, take(usual)?)));
        for (name, claim) in moved.collect::<Vec<_>>() {
            let steps = match name.strip_prefix('/') {
                Some(path) => {
                    path.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
                }
                None => vec![name.clone()],
            };
            let mut place = &mut *payload;
            for step in steps {
                if !place.is_object() {
                    *place = Value::Null;
                }
                place = &mut place[step];
            }
            *place = claim;
        }
    }
}

/// Some providers' custom claims can only be text, which then holds JSON.
fn typed<T: DeserializeOwned>(claim: &Value) -> Option<T> {
    match claim {
        Value::String(text) => serde_json::from_str(text).ok(),
        other => T::deserialize(other).ok(),
    }
}
