//! The JSON of user records and of evictions. Gateways of different versions share it, so it only
//! ever gains optional fields.

use std::time::Duration;

use fangate_gateway_core::{LastRoute, Rank, RouteOrigin, UserRecord};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) gateway: String,
    #[serde(flatten)]
    rank: Rank,
    online: bool,
    routes: Vec<Route>,
}

#[derive(Serialize, Deserialize)]
struct Route {
    name: Box<str>,
    address: Box<str>,
    /// Milliseconds since 1970. Absent while the user is online.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_up_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    token_address: Option<Box<str>>,
    /// Whether the backend has turned route memory off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    no_route_memory: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Eviction {
    pub(super) evict: String,
    #[serde(flatten)]
    pub(super) rank: Rank,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Evicted {
    routes: Option<Vec<Route>>,
}

/// In this file, `now` is always the time since 1970. Here it is `None` for a user who is online,
/// whose routes need no time.
fn encode(routes: Vec<LastRoute>, now: Option<Duration>) -> Vec<Route> {
    let routes = routes.into_iter().map(|LastRoute { name, address, age, origin }| Route {
        name: name.as_str().into(),
        address: address.as_str().into(),
        token_address: origin.token_address.as_deref().map(Into::into),
        no_route_memory: !origin.is_remembered,
        last_up_ms: now.map(|now| now.saturating_sub(age).as_millis() as u64),
    });
    routes.collect()
}

fn decode(routes: Vec<Route>, now: Duration) -> Vec<LastRoute> {
    let routes = routes.into_iter().map(|route| {
        let Route { name, address, last_up_ms, token_address, no_route_memory } = route;
        let token_address = token_address.map(Into::into);
        let origin = RouteOrigin { token_address, is_remembered: !no_route_memory };
        let age = now.saturating_sub(last_up_ms.map_or(now, Duration::from_millis));
        LastRoute { name: name.into(), address: address.into(), age, origin }
    });
    routes.collect()
}

impl Record {
    pub(super) fn new(gateway: &str, record: UserRecord, now: Duration) -> Self {
        let UserRecord { rank, is_online, routes } = record;
        let routes = encode(routes, (!is_online).then_some(now));
        Self { gateway: gateway.into(), rank, online: is_online, routes }
    }

    pub(super) fn into_user_record(self, now: Duration) -> UserRecord {
        UserRecord { rank: self.rank, is_online: self.online, routes: decode(self.routes, now) }
    }
}

impl Evicted {
    pub(super) fn new(routes: Option<Vec<LastRoute>>, now: Duration) -> Self {
        Self { routes: routes.map(|routes| encode(routes, Some(now))) }
    }

    pub(super) fn into_routes(self, now: Duration) -> Option<Vec<LastRoute>> {
        self.routes.map(|routes| decode(routes, now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Opens a record of `tests/stored` at the time `now_ms`, and checks that it is written back the same.
    fn open_released(text: &str, now_ms: u64) -> UserRecord {
        let now = Duration::from_millis(now_ms);
        let record: Record = serde_json::from_str(text).unwrap();
        assert_eq!(record.gateway, "127.0.0.1:24248");
        let opened = record.into_user_record(now);
        let written = Record::new("127.0.0.1:24248", opened.clone(), now);
        let released: serde_json::Value = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_value(written).unwrap(), released);
        opened
    }

    #[test]
    fn the_released_record_of_a_user_who_is_online_is_read_whole() {
        let text = include_str!("../../../../tests/stored/nats/user-online.json");
        let record = open_released(text, 1_798_891_410_000);
        assert!(record.is_online);
        assert_eq!(record.rank.login_time_ms, 1_798_891_408_708);
        assert_eq!(&*record.routes[0].address, "oman");
        assert_eq!(record.routes[0].age, Duration::ZERO);
    }

    #[test]
    fn the_released_record_of_a_user_who_has_left_is_read_whole() {
        let text = include_str!("../../../../tests/stored/nats/user-offline.json");
        let record = open_released(text, 1_798_891_410_026);
        assert!(!record.is_online);
        assert_eq!(record.rank.login_time_ms, 1_798_891_408_981);
        assert_eq!(&*record.routes[0].address, "basra");
        assert_eq!(record.routes[0].age, Duration::from_secs(1));
    }

    #[test]
    fn the_record_in_the_manual_is_read_and_written_whole() {
        let page = include_str!("../../../../docs/backend/nats.md");
        let samples = page.split("```json").filter_map(|rest| rest.split("```").next());
        let sample = samples.filter(|sample| sample.contains("last_up_ms")).last().unwrap();
        let record: Record = serde_json::from_str(sample).unwrap();
        let now = Duration::from_millis(record.routes[0].last_up_ms.unwrap() + 1500);
        let gateway = record.gateway.clone();
        let opened = record.into_user_record(now);
        assert_eq!((opened.is_online, opened.routes[0].age.as_millis()), (false, 1500));
        assert_eq!(
            serde_json::to_value(Record::new(&gateway, opened, now)).unwrap(),
            serde_json::from_str::<serde_json::Value>(sample).unwrap()
        );
    }
}
