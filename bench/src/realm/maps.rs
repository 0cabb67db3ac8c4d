//! The map processes of `realm`, and the faults that strike them.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fangate_config::write_new;
use fangate_service::control::{self, Request};
use rustix::process::Signal;

use super::MAPS;
use super::bots::{Activity, Bots};
use crate::process::Process;
use crate::site::Site;

/// Longer than `claim_timeout`, so that the frozen process wakes up without its characters.
const FREEZE: Duration = Duration::from_secs(4);
const CALM: Duration = Duration::from_millis(500);

pub(super) struct Maps {
    pub site: Site,
    flags: Vec<String>,
    /// The process that has each map, and its control socket.
    serving: Vec<(Process, PathBuf)>,
    /// The map servers that were replaced, until they exit.
    leaving: Vec<Process>,
    started: usize,
}

/// What the faults have cost.
#[derive(Default)]
pub(super) struct Costs {
    /// The longest pause of any player in each deploy, in milliseconds.
    pub deploy_pauses: Vec<f64>,
    /// The longest pause of any player after a kill.
    pub restart_pause: Duration,
    /// What deploys alone have caused. A kill or a freeze must cause both.
    pub saves_lost: u64,
    pub claims_forced: u64,
}

impl Maps {
    /// Starts a process for each map, and waits until they serve.
    pub fn start(site: Site, store: &str, realm: &str) -> Result<Self> {
        let flags = vec![
            format!("--store={store}"),
            format!("--realm={realm}"),
            "--takeover=true".into(),
            "--workers=1".into(),
        ];
        let mut maps = Self { site, flags, serving: Vec::new(), leaving: Vec::new(), started: 0 };
        for (map, name) in MAPS.iter().enumerate() {
            let content = format!(
                "map = {{ name = {name:?}, size = [2000, 2000], start_radius = 1000, player = 'adventurer' }}"
            );
            write_new(&maps.site.folder().join(format!("{name}.toml")), &content, 0o644)?;
            let (mut process, socket) = maps.launch(map)?;
            process.wait_until_ready()?;
            maps.serving.push((process, socket));
        }
        Ok(maps)
    }

    /// Whether every process that was replaced has exited.
    pub fn are_former_gone(&mut self) -> bool {
        self.leaving.iter_mut().all(Process::has_exited)
    }

    /// Stops the processes cleanly, so that all is stored.
    pub fn stop(&mut self, bots: &mut Bots) -> Result<()> {
        for (process, _) in &mut self.serving {
            process.signal(Signal::TERM)?;
        }
        bots.wait_until(Activity::Rest, |_| {
            self.serving.iter_mut().all(|(process, _)| process.has_exited())
        })
    }

    fn launch(&mut self, map: usize) -> Result<(Process, PathBuf)> {
        self.started += 1;
        let socket = self.site.folder().join(format!("{}.sock", self.started));
        let own = format!("--control-socket={}", socket.display());
        let flags: Vec<_> = self.flags.iter().chain([&own]).map(String::as_str).collect();
        let content = format!("{}.toml", MAPS[map]);
        Ok((
            self.site.start_map(&["bench", "market"], &["builtin:bestiary", &content], &flags)?,
            socket,
        ))
    }

    /// Starts a successor, and plays until it is linked. Returns the process that it replaces.
    fn replace(&mut self, map: usize, bots: &mut Bots, limit: Duration) -> Result<Process> {
        let successor = self.launch(map)?;
        let (old, _) = std::mem::replace(&mut self.serving[map], successor);
        let process = &mut self.serving[map].0;
        let deadline = Instant::now() + limit;
        bots.wait_until(Activity::Both, |_| {
            process.log().contains("\"workers\"")
                || process.has_exited()
                || Instant::now() > deadline
        })?;
        process.check_alive()?;
        Ok(old)
    }

    /// Of every four faults two are takeovers, one a kill, and one a freeze with a takeover.
    pub fn strike(&mut self, number: u32, bots: &mut Bots, costs: &mut Costs) -> Result<()> {
        let map = (number + number / 4) as usize % MAPS.len();
        let signal = [None, Some(Signal::KILL), None, Some(Signal::STOP)][number as usize % 4];
        if let Some(signal) = signal {
            self.serving[map].0.signal(signal)?;
        }
        bots.longest_pause = Duration::ZERO;
        bots.rollbacks = 0;
        if signal.is_none() {
            // A deploy replaces all maps at once.
            for other in (0..MAPS.len()).filter(|other| *other != map) {
                let successor = self.launch(other)?;
                self.leaving.push(std::mem::replace(&mut self.serving[other], successor).0);
            }
        }
        let mut old = self.replace(map, bots, FREEZE)?;
        if signal == Some(Signal::STOP) {
            bots.play_for(FREEZE, Activity::Both)?;
            old.signal(Signal::CONT)?;
        }
        self.leaving.push(old);
        bots.play_for(CALM, Activity::Both)?;
        bots.wait_until(Activity::Both, Bots::are_all_back)?;
        let pause = bots.longest_pause;
        bots.play_for(CALM, Activity::Both)?;
        self.leaving.retain_mut(|process| !process.has_exited());
        if signal.is_none() {
            costs.deploy_pauses.push(pause.as_secs_f64() * 1e3);
            costs.saves_lost += bots.rollbacks;
            costs.claims_forced += self.total("claims_forced")?;
        } else if signal == Some(Signal::KILL) {
            costs.restart_pause = costs.restart_pause.max(pause);
        }
        Ok(())
    }

    /// The sum of one number in the status of each map.
    pub fn total(&self, key: &str) -> Result<u64> {
        let count = |(_, socket): &(Process, PathBuf)| {
            let status = control::call(socket, &Request::Status)?;
            status[key].as_u64().with_context(|| format!("a map's status has no `{key}`"))
        };
        self.serving.iter().map(count).sum()
    }
}
