//! The links to the gateways, and what the log has said about them and about NATS.

use std::collections::BTreeMap;

use fangate_backend::cluster::Directory;
use fangate_backend::{Backend, Event, Reason};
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

pub(crate) struct Links {
    pub backend: Backend,
    pub directory: Option<Directory>,
    states: BTreeMap<String, LinkState>,
    nats_problem: Option<String>,
}

impl Links {
    pub fn new(backend: Backend, directory: Option<Directory>) -> Self {
        let nats_problem = directory.as_ref().and_then(Directory::problem);
        Self { backend, directory, states: BTreeMap::new(), nats_problem }
    }

    /// The gateways that are linked.
    pub fn up(&self) -> impl Iterator<Item = &String> {
        self.states.iter().filter(|(_, link)| **link == LinkState::Up).map(|(gateway, _)| gateway)
    }

    /// Whether a successor has every gateway. Each of `listed` must have been tried.
    pub fn are_all_replaced(&self, listed: &[GatewayAddress]) -> bool {
        !self.states.is_empty()
            && self.states.values().all(|link| *link == LinkState::Replaced)
            && listed.iter().all(|gateway| self.states.contains_key(&gateway.to_string()))
    }

    /// After a reload the others are dialled afresh, or not at all.
    pub fn forget_those_down(&mut self) {
        self.states.retain(|_, link| *link == LinkState::Up);
    }

    pub fn note(&mut self, event: Event) {
        match event {
            Event::LinkUp { gateway, .. } => {
                info!(gateway, "linked");
                self.states.insert(gateway, LinkState::Up);
            }
            Event::LinkDown { gateway, reason, retrying: false, .. }
                if reason != Reason::REPLACED =>
            {
                info!(gateway, %reason, "no longer listed");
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
                    warn!(gateway, %reason, detail, retrying, "not linked");
                }
            }
            _ => {}
        }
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
