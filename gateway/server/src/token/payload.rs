//! What a token's payload says once it has been read, and the refusals of one that cannot be.

use std::collections::BTreeMap;

use fangate_gateway_core::{DetailedReason, Identity, RoutePlan};
use fangate_wire::Reason;

use crate::clock::wall_time;

/// A larger `exp` or `nbf` is not in seconds: as seconds this is in the year 33658, and as
/// milliseconds in 2001.
pub(super) const LATEST_TIME: u64 = 999_999_999_999;

/// What a token says about its user.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Claims {
    /// The user.
    pub sub: String,
    /// Where each route leads: `backend` or `backend/instance`.
    pub routes: BTreeMap<String, String>,
    /// Named channels that the client starts in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channels: Option<Vec<String>>,
    /// Anything that the backends should know.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<serde_json::Value>,
}

impl Claims {
    /// Claims with these routes, each a name and an address.
    pub fn new<'a>(user: &str, routes: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let routes =
            routes.into_iter().map(|(name, address)| (name.into(), address.into())).collect();
        Self { sub: user.into(), routes, channels: None, data: None }
    }

    pub(super) fn into_identity(self) -> Identity {
        let plan = |(name, address): (String, String)| RoutePlan::from_token(&name, &address);
        Identity {
            user: self.sub.into(),
            login_time_ms: wall_time().as_millis() as u64,
            routes: self.routes.into_iter().map(plan).collect(),
            channels: self.channels.unwrap_or_default(),
            data: self.data.map(|data| data.to_string()).unwrap_or_default().into(),
        }
    }
}

pub(super) fn bad(detail: &str) -> DetailedReason {
    DetailedReason::new(Reason::BAD_TOKEN, detail)
}

pub(super) fn wrong_type(name: &str) -> DetailedReason {
    bad(&format!("the token's `{name}` is missing or of the wrong type"))
}
