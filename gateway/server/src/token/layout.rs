//! Where in a token its routes, channels and data are, and what it has without them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use fangate_config::text_value;
use fangate_wire::link::split_address;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::claim;
use super::own_rules::{OwnRules, Signer, or_setting};
use super::payload::Claims;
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

#[derive(Clone)]
pub(super) struct Layout {
    /// Each usual name, with the one that the settings give it.
    names: [(&'static str, Option<String>); 3],
    signer: Signer,
    default_routes: Vec<DefaultRoute>,
    default_channels: Vec<String>,
}

impl Layout {
    pub fn new(own: &OwnRules, signer: Signer, settings: &GatewaySettings) -> Self {
        Self {
            names: [
                ("routes", or_setting(&own.routes_claim, &settings.routes_claim)),
                ("channels", or_setting(&own.channels_claim, &settings.channels_claim)),
                ("data", or_setting(&own.data_claim, &settings.data_claim)),
            ],
            signer,
            default_routes: settings.default_routes.clone(),
            default_channels: settings.default_channels.clone(),
        }
    }

    /// `None` if a claim has the wrong type, or there is neither a claim for routes nor a default.
    pub fn read(&self, payload: &Value) -> Option<Claims> {
        let [routes, channels, data] = self.names.each_ref().map(|(usual, named)| match named {
            Some(name) => claim::find(payload, name),
            None => claim::find(payload, usual).filter(|_| self.signer == Signer::Studio),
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
        for (name, value) in moved.collect::<Vec<_>>() {
            claim::put(payload, name, value);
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
