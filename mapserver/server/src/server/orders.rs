//! What an operator can ask of the map server between two ticks.

use anyhow::{Context, Result, bail, ensure};
use fangate_config::{Settings, credentials, read_key};
use fangate_service::Monitored;
use fangate_service::control::{Keys, Request};
use serde_json::{Value, json};

use super::Server;
use crate::settings::MapSettings;

/// The others shape the world or its links, and take a restart.
const RELOADABLE: &[&str] = &[
    "gateways",
    "link_key",
    "log_level",
    "status_interval",
    "nats_url",
    "nats_credentials",
    "nats_ca",
    "nats_certificate",
    "nats_key",
];

impl Server {
    pub(super) fn obey(&mut self, request: Request) -> Result<Value> {
        match request {
            Request::Status => Ok(self.describe()),
            Request::Cluster => {
                let directory =
                    self.links.directory.as_ref().context("this map has no `nats_url`")?;
                Ok(json!({ "nats": self.links.nats_health(), "gateways": directory.gateways() }))
            }
            Request::Reload { keys } => self.reload(keys),
            _ => bail!("this is a map server, which takes only `status`, `cluster` and `reload`"),
        }
    }

    fn describe(&self) -> Value {
        json!({
            "name": self.settings.name,
            "state": self.board.obstacle().unwrap_or("ready"),
            "pid": std::process::id(),
            "version": env!("CARGO_PKG_VERSION"),
            "workers": self.settings.worker_count(),
            "players": self.world.players(),
            "creatures": self.world.creatures(),
            "longest_tick_ms": self.board.figures().longest_tick.get().as_millis() as u64,
            "gateways": self.links.up().collect::<Vec<_>>(),
            "nats": self.links.nats_health(),
            "metrics_listen": self.ports.metrics_address(),
        })
    }

    pub(super) fn reload(&mut self, keys: Keys) -> Result<Value> {
        credentials::try_with(keys, || self.take_new_settings())
            .context("the reload failed, and nothing has changed")
            .inspect_err(|error| tracing::error!("{error:#}"))
    }

    fn take_new_settings(&mut self) -> Result<Value> {
        let mut wanted = MapSettings::load(&self.options)?;
        wanted.name = wanted.name.or_else(|| self.settings.name.clone());
        let changed = self.settings.differences(&wanted);
        for name in &changed {
            ensure!(RELOADABLE.contains(name), "`{name}` has changed, which takes a restart");
        }
        // It checks the list against the key, so that neither call below can fail.
        drop(wanted.links()?);
        let nats = wanted.nats()?;
        ensure!(
            nats.is_some() == self.links.directory.is_some(),
            "`nats_url` was added or removed, which takes a restart"
        );
        if let Some(path) = &wanted.link_key {
            self.links.backend.set_key(read_key(path)?);
        }
        self.links.backend.set_gateways(&wanted.gateways)?;
        self.links.forget_those_down();
        if let Some((directory, nats)) = self.links.directory.as_ref().zip(nats) {
            directory.set_nats(nats);
        }
        wanted.log_level.apply();
        self.settings = wanted;
        tracing::info!(?changed, "reloaded");
        Ok(json!({ "changed": changed }))
    }
}
