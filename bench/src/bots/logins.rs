//! How the bench's bots are named and logged in.

use std::net::SocketAddr;

use anyhow::{Context, Result};

use super::{Behaviour, Swarm};
use crate::gateway::Access;
use crate::load::Load;
use crate::pool::Bot;
use crate::site::{ROUTE, Site};

impl Access {
    /// Logs in `count` bots, and waits until `map` has welcomed each. On a gateway that this process
    /// started they are named `bot1` and so on.
    pub fn swarm<B: Behaviour>(
        &self,
        map: &str,
        count: usize,
        load: &Load,
        behaviour: B,
    ) -> Result<Swarm<B>> {
        self.swarm_at(|| Ok(self.address), map, count, load, behaviour)
    }

    /// Like [`swarm`](Self::swarm), with each bot at the gateway that `choose` gives.
    pub(crate) fn swarm_at<B: Behaviour>(
        &self,
        mut choose: impl FnMut() -> Result<SocketAddr>,
        map: &str,
        count: usize,
        load: &Load,
        behaviour: B,
    ) -> Result<Swarm<B>> {
        let log_in = |bot| Ok((choose()?, self.swarm_client(bot, map)?));
        Swarm::connect(ROUTE, count, load, behaviour, log_in)
            .with_context(|| format!("the bots could not enter the map {map:?}"))
    }

    /// The client of a swarm's bot, with a token that leads to `map`.
    pub(crate) fn swarm_client(&self, bot: usize, map: &str) -> Result<Bot> {
        self.bot(&Site::claims(&format!("{}{}", self.bot_prefix, bot + 1), map))
    }
}

/// Whether a swarm could give this name to one of its bots.
pub fn is_bot_name(name: &str) -> bool {
    let number = name.strip_prefix("bot").unwrap_or_default();
    !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
}
