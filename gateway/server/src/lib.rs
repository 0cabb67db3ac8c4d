//! The gateway as a program: its settings, keys, tokens, threads, metrics, live upgrade and cluster.
//!
//! It joins the logic in `fangate-gateway-core` to the drivers in `fangate-gateway-io`, and never
//! looks inside a game message. The `fangate` command is its stable interface; this API is not.

mod bans;
mod changes;
mod clock;
mod cluster;
mod daemon;
mod descriptors;
pub mod doctor;
mod fields;
mod gateway;
mod keys;
mod lanes;
mod listeners;
mod mailbox;
mod members;
mod metrics;
mod origins;
mod pool;
mod queries;
mod ready;
mod role;
mod runner;
mod settings;
mod starter;
mod state;
mod thread_time;
mod threads;
mod token;
mod upgrade;
mod value_changes;

pub use daemon::run;
pub use fangate_config::Settings;
pub use fangate_gateway_core::Counter;
pub use gateway::Gateway;
pub use keys::LinkKeyFile;
pub use ready::Ready;
pub use settings::{GatewaySettings, Io};
pub use starter::{Starter, new_token_secret};
pub use token::{
    Algorithm, Claims, DefaultRoute, JwksSource, Minter, OwnRules, RequiredClaims, TokenKeyFile,
};
