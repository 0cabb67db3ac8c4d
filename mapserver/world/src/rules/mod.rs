//! How a studio adds its game to the map server: the hooks that it implements, and what they can
//! do. When each hook is called is up to `handlers`.

pub(crate) mod actor;
pub(crate) mod bundled;
pub(crate) mod erased;
pub(crate) mod hooks;
pub(crate) mod impact;
pub(crate) mod login;
pub(crate) mod saving;
pub(crate) mod service;
pub(crate) mod service_realm;
mod typed;
