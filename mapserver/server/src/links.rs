//! The links to the gateways, and what the log has said about them and about NATS.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use fangate_backend::{Backend, Builder, Event, NameClaim, Reason};
use fangate_map_world::World;
use fangate_map_world::records::Holder;
use tracing::{info, warn};

use crate::discovery::{self, Directory};
use crate::settings::MapSettings;

/// The log explains a wait for the maps' names that lasts longer than this.
const USUAL_START: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
enum LinkState {
    Up,
    /// The fields are the last failure's reason and detail.
    Redialling(Reason, String),
}

/// The links of one map. To the gateways, each map is a separate backend.
pub(crate) struct MapLinks {
    pub backend: Backend,
    name: String,
    states: BTreeMap<String, LinkState>,
    /// The words with which another map last refused a transfer.
    last_refusal: String,
}

pub(crate) struct Links {
    /// Each map's links, by the map's index. The list is empty until the store has granted the maps'
    /// names.
    pub maps: Vec<MapLinks>,
    /// The builder of each map's links. The list is empty once the maps have dialled.
    builders: Vec<Builder>,
    takeover: bool,
    /// When the wait for the names began, until the log has mentioned it.
    unexplained_since: Option<Instant>,
    /// A process that takes over first links under a name of its own, to prove that it can reach a gateway
    /// before it ends the process that has the players.
    probe: Option<MapLinks>,
    pub directory: Option<Directory>,
    nats_problem: Option<String>,
}

impl MapLinks {
    /// The gateways that are linked.
    fn up(&self) -> impl Iterator<Item = &String> {
        self.states.iter().filter(|(_, link)| **link == LinkState::Up).map(|(gateway, _)| gateway)
    }

    /// Forgets the gateways that are not linked, since after a reload they are dialled afresh or not at
    /// all.
    pub fn forget_unlinked_gateways(&mut self) {
        self.states.retain(|_, link| *link == LinkState::Up);
    }

    /// Logs what an operator should know of an event.
    fn note(&mut self, event: Event, is_handover: bool) {
        let map = &self.name;
        match event {
            Event::LinkUp { gateway, .. } => {
                info!(gateway, map, "linked");
                self.states.insert(gateway, LinkState::Up);
            }
            Event::LinkDown { gateway, reason, retrying: false, .. } => {
                info!(gateway, %reason, map, "no longer listed");
                self.states.remove(&gateway);
            }
            Event::LinkDown { gateway, reason: Reason::REPLACED | Reason::NAME_IN_USE, .. }
                if is_handover =>
            {
                info!(gateway, map, "the new process has the link");
                self.states.remove(&gateway);
            }
            Event::LinkDown { gateway, reason, detail, retrying, .. } => {
                let link = LinkState::Redialling(reason, detail.clone());
                // A gateway that stays away is mentioned once for each cause, not at every redial.
                let is_news = self.states.insert(gateway.clone(), link.clone()) != Some(link);
                if reason == Reason::REPLACED {
                    // Every deploy does this to the old process.
                    info!(gateway, map, "another link has taken the name");
                } else if is_news {
                    warn!(gateway, %reason, detail, retrying, map, "not linked");
                }
            }
            Event::TransferFailed { reason: Reason::TRANSFER_REFUSED, detail, .. }
                if detail != self.last_refusal =>
            {
                warn!(detail, map, "another map has refused a character");
                self.last_refusal = detail;
            }
            _ => {}
        }
    }

    /// Passes each new event to `take`. In a handover, the loss of a link to the successor is expected.
    pub fn take_events(&mut self, is_handover: bool, mut take: impl FnMut(Event)) {
        let mut noted = Vec::new();
        for event in self.backend.events() {
            use Event::{LinkDown, LinkUp, TransferFailed};
            if matches!(event, LinkUp { .. } | LinkDown { .. } | TransferFailed { .. }) {
                noted.push(event.clone());
            }
            take(event);
        }
        for event in noted {
            self.note(event, is_handover);
        }
    }
}

impl Links {
    /// `builders` holds one builder for each map.
    pub fn new(directory: Option<Directory>, builders: Vec<Builder>, takeover: bool) -> Self {
        let nats_problem = directory.as_ref().and_then(Directory::problem);
        Self {
            maps: Vec::new(),
            builders,
            takeover,
            unexplained_since: Some(Instant::now()),
            probe: None,
            directory,
            nats_problem,
        }
    }

    fn dial(&self, name: &str, mut builder: Builder) -> Result<MapLinks> {
        if let Some(directory) = &self.directory {
            builder = discovery::discover(builder, directory);
        }
        let backend = builder.start()?;
        Ok(MapLinks {
            backend,
            name: name.into(),
            states: BTreeMap::new(),
            last_refusal: String::new(),
        })
    }

    pub fn start_probe(&mut self, settings: &MapSettings, holder: Holder) -> Result<()> {
        let name = format!("takeover-probe-{holder:x}");
        self.probe = Some(self.dial(&name, settings.links(&name)?)?);
        Ok(())
    }

    /// Whether the process has yet to reach a gateway, and so must not claim its maps' names.
    pub fn is_probing(&mut self) -> bool {
        let Some(probe) = &mut self.probe else { return false };
        let is_handover = false;
        probe.take_events(is_handover, drop);
        if probe.up().next().is_some() {
            self.probe = None;
        }
        self.probe.is_some()
    }

    /// Makes the maps dial with these builders, if they have not dialled yet.
    pub fn replace_builders(&mut self, builders: Vec<Builder>) {
        if self.maps.is_empty() {
            self.builders = builders;
        }
    }

    /// Starts to dial for every map, once the store has granted their names.
    pub fn dial_if_named(&mut self, world: &World) -> Result<()> {
        if self.builders.is_empty() {
            return Ok(());
        }
        let Some(epochs) = world.name_epochs() else {
            self.explain_wait();
            return Ok(());
        };
        let identity = &world.store_options().identity;
        let authority =
            identity.store as u64 ^ u64::from(crc32fast::hash(identity.realm.as_bytes()));
        let builders = std::mem::take(&mut self.builders);
        for ((name, builder), epoch) in world.names().zip(builders).zip(epochs) {
            // A gateway looks at `takeover` only if the name's present backend has no claim.
            let builder = builder.takeover(self.takeover);
            let map =
                self.dial(name, builder.claim(NameClaim { authority, epoch: epoch as u64 }))?;
            self.maps.push(map);
        }
        Ok(())
    }

    /// Says once why the maps have not dialled, if that takes longer than a start usually does.
    fn explain_wait(&mut self) {
        let is_due = |started: &mut Instant| started.elapsed() >= USUAL_START;
        if self.probe.is_none() && self.unexplained_since.take_if(is_due).is_some() {
            warn!(
                takeover = self.takeover,
                "waiting for the store to grant the map's name; another process has it until that stops, hands it over on `takeover`, or lets its lease run out"
            );
        }
    }

    /// Every backend that is dialling.
    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut MapLinks> {
        self.maps.iter_mut().chain(&mut self.probe)
    }

    /// The gateways that every map is linked to.
    pub fn up(&self) -> BTreeSet<&String> {
        let each = self.maps.iter().map(|map| map.up().collect::<BTreeSet<_>>());
        each.reduce(|common, next| &common & &next).unwrap_or_default()
    }

    /// Logs any change, and returns whether NATS is set and cannot be used.
    pub fn check_nats(&mut self) -> bool {
        let problem = self.directory.as_ref().and_then(Directory::problem);
        match &problem {
            _ if problem == self.nats_problem => {}
            Some(why) => warn!(why, "new gateways cannot be found; the links go on"),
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
