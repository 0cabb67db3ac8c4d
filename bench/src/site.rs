//! A gateway and the map servers behind it.

use std::path::Path;

use anyhow::{Context, Result};
use fangate_config::write_new;
use fangate_gateway::Claims;
use tempfile::TempDir;

use crate::gateway::{Access, Gateway};
use crate::process::Process;

/// The route on which game messages travel.
pub(crate) const ROUTE: &str = "world";

/// Servers that stop, and keys that are deleted, when this is dropped.
pub struct Site {
    /// The map servers, in the order in which they were started.
    pub maps: Vec<Process>,
    /// The gateway, or `None` if this process did not start it.
    pub gateway: Option<Gateway>,
    /// The gateway's addresses and keys.
    pub access: Access,
    folder: TempDir,
    started_maps: usize,
}

impl Site {
    /// A site around a gateway that this process started.
    pub fn own(gateway: Gateway) -> Result<Self> {
        let site = Self::at(gateway.access.clone())?;
        Ok(Self { gateway: Some(gateway), ..site })
    }

    /// A site around a gateway that is already running.
    pub fn at(access: Access) -> Result<Self> {
        let folder = TempDir::with_prefix("fangate-").context("cannot make a temporary folder")?;
        write_new(&folder.path().join("link.key"), &access.link_key.to_text(), 0o600)?;
        Ok(Self { maps: Vec::new(), gateway: None, access, folder, started_maps: 0 })
    }

    /// Where content files may go.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Starts a map server with the built-in bestiary and `map`, and waits until it is linked.
    pub fn add_map(&mut self, map: &str, flags: &[&str]) -> Result<()> {
        let mut process = self.start_map(&["map"], &["builtin:bestiary", map], flags)?;
        process.wait_until_ready()?;
        self.maps.push(process);
        Ok(())
    }

    /// Starts the subcommand of a map server, with these content files.
    pub fn start_map(
        &mut self,
        subcommand: &[&str],
        content: &[&str],
        flags: &[&str],
    ) -> Result<Process> {
        self.started_maps += 1;
        let config = self.folder().join(format!("map-{}.toml", self.started_maps));
        let gateway = &self.access.link_address;
        let text = format!(
            "gateways = [{gateway:?}]\nlink_key = 'link.key'\nmetrics_listen = ''\n\
             store = 'store.db'\n\
             content = {content:?}\n"
        );
        write_new(&config, &text, 0o644)?;
        let config = format!("--config={}", config.display());
        Process::start_fangate("the map server", [subcommand, &[&config], flags].concat(), &[])
    }

    /// The claims that lead `user` to the map of this name.
    pub fn claims(user: &str, map: &str) -> Claims {
        Claims::new(user, [(ROUTE, map)])
    }

    /// Fails if a server has exited.
    pub fn check_alive(&mut self) -> Result<()> {
        for map in &mut self.maps {
            map.check_alive()?;
        }
        if let Some(gateway) = &mut self.gateway {
            gateway.process.check_alive()?;
        }
        Ok(())
    }
}
