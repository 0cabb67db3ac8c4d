//! Which systems a run measures, and where they and their load run.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::rig::{AnyRig, Rig};
use super::step::{Plan, Step};
use crate::gateway::{Access, Gateway, Target};
use crate::host;
use crate::load::Load;
use crate::options::Options;
use crate::report::Report;
use crate::systems::{
    Fangate, FangateWebSocket, Floor, Name, Nats, Outside, Peer, Redis, System, Uws, UwsBatched,
};
use crate::workload::Topology;

const BOUND: Duration = Duration::from_millis(100);
/// What `--peers` adds to every scenario.
const PEERS: &[Name] = &[Name::FangateWebsocket, Name::Uws, Name::Nats, Name::Redis];
const LONGEST_WARM_UP: Duration = Duration::from_secs(1);

/// The flags of every gateway scenario.
#[derive(Debug, clap::Args)]
pub(crate) struct Common {
    /// Also measure uWebSockets (`bun`), `nats-server` and `redis-server` over TLS, and the
    /// gateway over WebSocket with TLS
    #[arg(long, conflicts_with = "target")]
    peers: bool,
    /// Measure only these
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with_all = ["target", "peers"])]
    systems: Vec<Name>,
    /// Measure this many times and report the median [default: 3; with --target and in idle: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=99))]
    rounds: Option<u32>,
    /// How many ticks the publisher of `uws_batched` joins [default: in a search, what serves it
    /// best; under one load, 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=60))]
    batch_ticks: Option<u32>,
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    target: Target,
    #[arg(skip)]
    further_peers: Vec<Name>,
}

impl Common {
    pub(super) fn clients_or(&self, default: usize) -> u32 {
        self.load.clients_or(default) as u32
    }

    /// Adds a system to what `--peers` measures.
    pub(super) fn with_peer(mut self, name: Name) -> Self {
        self.further_peers.push(name);
        self
    }
}

pub(super) struct Setup {
    pub(super) systems: Vec<Name>,
    pub(super) load: Load,
    pub(super) target: Option<Access>,
    pub(super) duration: Option<Duration>,
    pub(super) batch_ticks: Option<u32>,
    /// The publisher of `fangate_outside`. Empty for the one on the Rust SDK.
    pub(super) outside_command: Vec<OsString>,
    rounds: Option<u32>,
    missing: Vec<Name>,
    server_cores: Vec<usize>,
}

impl Setup {
    pub(super) fn new(common: Common, options: &Options, usual: &[Name]) -> Result<Self> {
        let Common { peers, mut systems, rounds, batch_ticks, load, target, further_peers } =
            common;
        let target = target.access()?;
        if target.is_some() {
            systems = vec![Name::Fangate];
        } else if systems.is_empty() {
            systems = if peers { [usual, PEERS, &further_peers].concat() } else { usual.into() };
        }
        systems.sort();
        systems.dedup();
        let (systems, missing): (Vec<_>, Vec<_>) =
            systems.into_iter().partition(|name| name.is_installed());
        ensure!(!systems.is_empty(), "{}", missing[0].how_to_install());
        let duration = options.duration;
        Ok(Self {
            systems,
            load,
            target,
            duration,
            batch_ticks,
            outside_command: Vec::new(),
            rounds,
            missing,
            server_cores: Vec::new(),
        })
    }

    /// Pins the servers to the first core and the load to the second, unless there is a target.
    pub(super) fn pin(&mut self, report: &mut Report) -> Result<()> {
        report.set("missing", self.missing.iter().map(|name| name.as_str()).collect::<Vec<_>>());
        report.notes.extend(self.missing.iter().map(|name| name.how_to_install()));
        if self.target.is_none() {
            self.server_cores = pin_apart(report)?;
        }
        Ok(())
    }

    pub(super) fn rounds_or(&self, default: u32) -> u32 {
        self.rounds.unwrap_or(if self.target.is_some() { 1 } else { default })
    }

    pub(super) fn plan(&self, publishes_per_second: u64, default_duration: Duration) -> Plan {
        let duration = self.duration.unwrap_or(default_duration);
        Plan {
            publishes_per_second,
            warm_up: (duration / 2).min(LONGEST_WARM_UP),
            duration,
            bound: self.load.max_p99.unwrap_or(BOUND),
            may_give_up: false,
            batch_ticks: 1,
        }
    }

    /// One step of a steady load on a fresh server.
    pub(super) fn measure(&self, name: Name, topology: Topology, mut plan: Plan) -> Result<Step> {
        if name == Name::UwsBatched {
            plan.batch_ticks = self.batch_ticks.unwrap_or(1);
        }
        let step = self.start(name, topology)?.step(plan, &|| false)?;
        step.announce(name.as_str());
        Ok(step)
    }

    /// A fresh server, or the target, with its clients in.
    pub(super) fn start(&self, name: Name, topology: Topology) -> Result<Box<dyn AnyRig>> {
        let cores = &self.server_cores;
        let started = match name {
            Name::Fangate | Name::FangateEpoll => {
                self.connect(name, self.fangate(name, topology), topology)
            }
            Name::FangateOutside => {
                let gateway = Gateway::start(&[], cores)?;
                self.connect(
                    name,
                    Outside::start(gateway, &self.outside_command, topology),
                    topology,
                )
            }
            Name::FangateWebsocket => {
                self.connect(name, FangateWebSocket::start(cores, topology), topology)
            }
            Name::Floor => self.connect(name, Floor::start(topology, cores), topology),
            Name::Uws => self.connect(name, Peer::<Uws>::start(cores), topology),
            Name::UwsBatched => self.connect(name, Peer::<UwsBatched>::start(cores), topology),
            Name::Nats => self.connect(name, Peer::<Nats>::start(cores), topology),
            Name::Redis => self.connect(name, Peer::<Redis>::start(cores), topology),
        };
        started.with_context(|| format!("cannot set up {}", name.as_str()))
    }

    pub(super) fn fangate(&self, name: Name, topology: Topology) -> Result<Fangate> {
        let flags: &[_] = if name == Name::FangateEpoll { &["--io=epoll"] } else { &[] };
        match &self.target {
            Some(access) => Fangate::link(access.clone(), None, topology),
            None => Fangate::start(flags, &self.server_cores, topology),
        }
    }

    fn connect(
        &self,
        name: Name,
        system: Result<impl System + 'static>,
        topology: Topology,
    ) -> Result<Box<dyn AnyRig>> {
        Ok(Box::new(Rig::connect(name.as_str(), system?, topology, &self.load)?))
    }
}

/// Moves this thread to the second core, and returns the cores for a server: the first, or any if
/// there is only one.
pub(super) fn pin_apart(report: &mut Report) -> Result<Vec<usize>> {
    let [server, load, ..] = host::cores()[..] else {
        report.notes.push("The servers shared one core with their load.".into());
        return Ok(Vec::new());
    };
    host::pin(&[load])?;
    report.notes.push(format!("Each server ran on core {server}, and its load on core {load}."));
    Ok(vec![server])
}
