//! What an operator can ask of the map server between two ticks.

use anyhow::{Context, Result, anyhow};
use fangate_service::Monitored;
use fangate_service::control::{Caller, Request};
use serde_json::{Value, json};

use super::Server;
use super::reload::Requester;

/// The most rows in a list. A list is made between two ticks, so a longer one would delay the next.
const MAX_ROWS: usize = 10_000;

impl Server {
    pub(super) fn handle_request(&mut self, request: Request, caller: Caller) {
        match request {
            Request::Status => caller.answer(Ok(self.describe())),
            Request::Call(order) => self.start_call(order, caller),
            Request::Cluster => caller.answer(self.describe_cluster()),
            Request::Reload { keys, return_refusal: false } => self.ask_for_reload(keys, Requester::Operator(caller)),
Request::Reload { keys, return_refusal: true } => self.ask_for_reload(keys, Requester::Tool(caller)),
            Request::Upgrade { keys, binary } => self.start_upgrade(keys, binary, caller),
            Request::Instances { limit } => {
                caller.answer(Ok(json!(self.world.report_instances(limit.min(MAX_ROWS)))));
            }
            Request::Profile { limit } => {
                caller.answer(Ok(crate::profile::report(&self.world, limit.min(MAX_ROWS))));
            }
            Request::Players { limit, address } => {
                let players = self.world.report_players(address.as_deref(), limit.min(MAX_ROWS));
                caller.answer(Ok(json!(players)));
            }
            _ => caller.answer(Err(anyhow!(
                "this is a map server, which takes only `status`, `cluster`, `instances`, `players`, `call`, `profile`, `reload` and `upgrade`"
            ))),
        }
    }

    fn describe_cluster(&self) -> Result<Value> {
        let directory = self.links.directory.as_ref().context("this map has no `nats_url`")?;
        Ok(json!({ "nats": self.links.nats_health(), "gateways": directory.gateways() }))
    }

    fn describe(&self) -> Value {
        json!({
            "name": self.settings.name,
            "state": self.monitor.obstacle().unwrap_or("ready"),
            "pid": std::process::id(),
            "version": env!("CARGO_PKG_VERSION"),
            "game_version": self.launch.game_version,
            "workers": self.settings.worker_count(),
            "players": self.world.players(),
            "creatures": self.world.creatures(),
            "longest_tick_ms": self.monitor.tick_metrics().longest_tick.get().as_millis() as u64,
            "gateways": self.links.up(),
            "maps": self.world.names().collect::<Vec<_>>(),
            "portals_out": self.world.portals_out(),
            "instances": self.world.instances(),
            "store": self.store.problem().unwrap_or("up"),
            "claims_forced": self.world.stats().claims_forced,
            "nats": self.links.nats_health(),
            "metrics_listen": self.ports.metrics_address(),
        })
    }
}
