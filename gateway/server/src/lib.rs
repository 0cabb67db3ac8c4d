//! The gateway as a program: its settings, keys, tokens, threads and metrics.
//!
//! It joins the logic in `fangate-gateway-core` to the drivers in `fangate-gateway-io`, and never
//! looks inside a game message. The `fangate` command is its stable interface; this API is not.

mod gateway;
mod keys;
mod listeners;
mod mailbox;
mod metrics;
mod pool;
mod runner;
mod settings;
mod starter;
mod threads;
mod token;

use std::io::Write;

use fangate_config::Options;
pub use fangate_config::Settings;
pub use fangate_gateway_core::Counter;
pub use gateway::{Gateway, Ready};
pub use keys::{Algorithm, LinkKeyFile, TokenKeyFile};
pub use settings::{GatewaySettings, Io};
use signal_hook::consts::{SIGINT, SIGTERM};
pub use starter::{Starter, new_token_secret};
pub use token::{Claims, Minter};

/// `fangate gateway`: serves until a signal, then drains. A second signal ends it at once.
pub fn run(options: &Options<GatewaySettings>) -> anyhow::Result<()> {
    let settings = options.load()?;
    if options.check {
        settings.limits()?;
        keys::load(&settings)?;
        return Ok(write!(std::io::stdout(), "{}", settings.to_toml())?);
    }
    settings.log_level.install();
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let gateway = Gateway::start(&settings)?;
    // Nobody has to be listening.
    let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string(gateway.ready())?);
    let drain = gateway.drainer();
    std::thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        tracing::info!("draining; signal again to stop at once");
        drain();
        signals.next();
        std::process::exit(1);
    });
    gateway.wait()
}
