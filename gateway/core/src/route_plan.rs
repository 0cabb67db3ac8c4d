//! Where a route leads, and when a new login is led where an earlier one was.

use smol_str::SmolStr;

use crate::{Limits, Moment};

/// Where one of a user's routes leads. Every client has one, so its short texts are kept inline.
#[derive(Debug, Clone)]
pub struct RoutePlan {
    /// The route's name.
    pub name: SmolStr,
    /// `backend` or `backend/instance`.
    pub address: SmolStr,
    /// When that backend last had the user, if ever.
    pub last_up: Option<Moment>,
    /// Where the route led at login, and whether it is remembered.
    pub origin: RouteOrigin,
}

/// What decides whether a route's address outlasts its login.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RouteOrigin {
    /// The address in the login's token. It is `None` for a login that a gateway of the previous
    /// release let in, since that release does not keep the address.
    pub token_address: Option<SmolStr>,
    /// False if the backend that last had the route has turned route memory off.
    pub is_remembered: bool,
}

impl RouteOrigin {
    /// The origin of a route from a gateway of the previous release.
    pub const UNKNOWN: Self = Self { token_address: None, is_remembered: true };
}

impl RoutePlan {
    /// A route as a token names it.
    pub fn from_token(name: &str, address: &str) -> Self {
        let origin = RouteOrigin { token_address: Some(address.into()), is_remembered: true };
        Self { name: name.into(), address: address.into(), last_up: None, origin }
    }

    pub(crate) fn backend(&self) -> &str {
        backend_of(&self.address)
    }

    /// The backend in the token, if a transfer has led the route to another address.
    pub(crate) fn fallback_backend(&self) -> Option<&str> {
        let token_address = self.origin.token_address.as_deref()?;
        (*token_address != *self.address).then(|| backend_of(token_address))
    }

    /// Whether remembering this route could lead the next login anywhere but where its token says.
    pub(crate) fn can_override_token(&self) -> bool {
        self.origin.is_remembered && self.origin.token_address.as_ref() != Some(&self.address)
    }

    /// Makes the route lead where its token says. The route must have a [`Self::fallback_backend`].
    pub(crate) fn fall_back(&mut self) {
        self.address = self.origin.token_address.clone().expect("its token's address is known");
        self.last_up = None;
        self.origin.is_remembered = true;
    }

    /// Whether the route is still worth remembering. Counting from when it was last up lets a user
    /// get away from a backend that is gone for good.
    pub(crate) fn is_fresh(&self, now: Moment, limits: &Limits) -> bool {
        self.last_up.is_some_and(|last_up| now < last_up + limits.route_memory)
    }

    /// Whether a new login's route leads where this route of an earlier login last did.
    ///
    /// A character may linger on the backend to which it was transferred, and a login service
    /// that knows nothing of that issues the same token again. A token that names another address
    /// is a decision of the login service, and wins.
    pub(crate) fn continues(&self, earlier_name: &str, earlier: &RouteOrigin) -> bool {
        let is_same_token =
            earlier.token_address.is_none() || earlier.token_address == self.origin.token_address;
        *self.name == *earlier_name && earlier.is_remembered && is_same_token
    }
}

fn backend_of(address: &str) -> &str {
    address.split_once('/').map_or(address, |(backend, _)| backend)
}
