//! A service's way to the whole realm: lookups and the date.

use std::time::{Duration, SystemTime};

use super::service::ServiceContext;
use crate::lookups::request::{Lookup, LookupRequest};
use crate::lookups::{Caller, Realm, Subject};
use crate::mail::Answer;
use crate::rule_limits::PER_SERVICE;

/// What passes between the services and the persistence module for their lookups.
#[derive(Default)]
pub(crate) struct ServiceLookups {
    pub requests: Vec<LookupRequest>,
    /// The date of the last tick, in milliseconds since 1970.
    pub date_ms: u64,
}

impl ServiceContext<'_> {
    /// Presence, records, unique names and ids, ranks and the audit.
    pub fn realm(&mut self) -> Realm<'_> {
        Realm(self)
    }

    /// The date of the last tick. See [`Actor::date`](crate::Actor::date).
    pub fn date(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.open.lookups.date_ms)
    }
}

impl Caller for ServiceContext<'_> {
    fn subject(&self) -> Option<Subject> {
        self.is_realm_service().then(|| self.address().into())
    }

    fn watch_limit(&self) -> usize {
        PER_SERVICE
    }

    fn try_count_mail(&mut self) -> bool {
        self.try_count_mail()
    }

    fn new_answer(&mut self) -> Option<Answer> {
        self.expect_answer()
    }

    fn submit(&mut self, lookup: Lookup) {
        let request = LookupRequest { author: self.address(), lookup };
        self.open.lookups.requests.push(request);
    }
}
