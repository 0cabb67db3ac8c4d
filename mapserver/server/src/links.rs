//! The links to the gateways, and what the log has said about them and about NATS.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use fangate_backend::cluster::Directory;
use fangate_backend::{Backend, Builder, Event, Reason};
use tracing::{info, warn};

use crate::values::GatewayAddress;

#[derive(Clone, PartialEq)]
enum LinkState {
    Up,
    /// With the last failure's reason and detail.
    Redialling(Reason, String),
    /// A successor has taken the name over.
    Replaced,
}

/// Those of one map, which is a backend of its own to the gateways.
pub(crate) struct MapLinks {
    pub backend: Backend,
    name: String,
    states: BTreeMap<String, LinkState>,
}

pub(crate) struct Links {
    /// By the map's index.
    pub maps: Vec<MapLinks>,
    pub directory: Option<Directory>,
    nats_problem: Option<String>,
}

impl MapLinks {
    /// The gateways that are linked.
    fn up(&self) -> impl Iterator<Item = &String> {
        self.states.iter().filter(|(_, link)| **link == LinkState::Up).map(|(gateway, _)| gateway)
    }

    /// Whether a successor has every gateway. Each of `listed` must have been tried.
    fn are_all_replaced(&self, listed: &[GatewayAddress]) -> bool {
        !self.states.is_empty()
            && self.states.values().all(|link| *link == LinkState::Replaced)
            && listed.iter().all(|gateway| self.states.contains_key(&gateway.to_string()))
    }

    /// After a reload the others are dialled afresh, or not at all.
    pub fn forget_those_down(&mut self) {
        self.states.retain(|_, link| *link == LinkState::Up);
    }

    pub fn note(&mut self, event: Event) {
        let map = &self.name;
        match event {
            Event::LinkUp { gateway, .. } => {
                info!(gateway, map, "linked");
                self.states.insert(gateway, LinkState::Up);
            }
            Event::LinkDown { gateway, reason, retrying: false, .. }
                if reason != Reason::REPLACED =>
            {
                info!(gateway, %reason, map, "no longer listed");
                self.states.remove(&gateway);
            }
            Event::LinkDown { gateway, reason, detail, retrying, .. } => {
                let link = if retrying {
                    LinkState::Redialling(reason, detail.clone())
                } else {
                    LinkState::Replaced
                };
                // A gateway that stays away is mentioned once for each cause, not at every redial.
                if self.states.insert(gateway.clone(), link.clone()) != Some(link) {
                    warn!(gateway, %reason, detail, retrying, map, "not linked");
                }
            }
            _ => {}
        }
    }
}

impl Links {
    pub fn new(directory: Option<Directory>) -> Self {
        let nats_problem = directory.as_ref().and_then(Directory::problem);
        Self { maps: Vec::new(), directory, nats_problem }
    }

    /// Starts to dial for the next map.
    pub fn start(&mut self, name: &str, mut builder: Builder) -> Result<()> {
        if let Some(directory) = &self.directory {
            builder = builder.discover(directory);
        }
        self.maps.push(MapLinks {
            backend: builder.start()?,
            name: name.into(),
            states: BTreeMap::new(),
        });
        Ok(())
    }

    /// The gateways that every map is linked to.
    pub fn up(&self) -> BTreeSet<&String> {
        let each = self.maps.iter().map(|map| map.up().collect::<BTreeSet<_>>());
        each.reduce(|common, next| &common & &next).unwrap_or_default()
    }

    pub fn are_all_down(&self) -> bool {
        self.maps.iter().all(|map| map.up().next().is_none())
    }

    /// Whether successors have every map on every gateway.
    pub fn are_all_replaced(&self, listed: &[GatewayAddress]) -> bool {
        self.maps.iter().all(|map| map.are_all_replaced(listed))
    }

    /// Logs any change, and says whether NATS is set and cannot be used.
    pub fn check_nats(&mut self) -> bool {
        let problem = self.directory.as_ref().and_then(Directory::problem);
        match &problem {
            _ if problem == self.nats_problem => {}
            Some(why) => warn!(?why, "new gateways cannot be found; the links go on"),
            None => info!("watching the gateways in NATS"),
        }
        self.nats_problem = problem;
        self.nats_problem.is_some()
    }

    /// `up`, or what is wrong. `None` without NATS.
    pub fn nats_health(&self) -> Option<&str> {
        self.directory.as_ref().map(|_| self.nats_problem.as_deref().unwrap_or("up"))
    }
}
