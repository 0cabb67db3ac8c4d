//! `fangate gateway`: the main thread, which takes signals and an operator's requests one at a time.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use crossbeam_channel::{Receiver, RecvTimeoutError, never, select, tick, unbounded};
use fangate_config::{Options, Settings, credentials};
use fangate_service::control::{self, Keys, Request, Waiting};
use fangate_service::{Acceptor, systemd};
use fangate_wire::link::Message;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR2};

use crate::bans::EarlierBan;
use crate::cluster::Profile;
use crate::gateway::{Activity, TRIM_PERIOD, check_settings, raise_descriptor_limit};
use crate::listeners::{ListenerKind, Listeners};
use crate::upgrade::{self, Predecessor};
use crate::{Gateway, GatewaySettings, bans, changes, queries};

/// How long the process waits for its log to be written when a second stop signal ends it.
const LAST_LINES_TIME: Duration = Duration::from_millis(100);
const RETIREMENT_STEP: Duration = Duration::from_millis(100);

/// `fangate gateway`: serves until it has drained, or until a new process has taken over.
pub fn run(options: &Options<GatewaySettings>) -> Result<()> {
    if options.check {
        let settings = options.load()?;
        check_settings(&settings)?;
        return Ok(write!(std::io::stdout(), "{}", settings.to_toml())?);
    }
    raise_descriptor_limit();
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP, SIGUSR2])?;
    let load = || -> Result<_> {
        let settings = options.load()?;
        settings.log_level.install(settings.log_format);
        Ok(settings)
    };
    let predecessor = Predecessor::find()?;
    let has_taken_over = predecessor.is_some();
    let (sender, received) = unbounded();
    std::thread::spawn(move || signals.forever().try_for_each(|signal| sender.send(signal)));
    let (settings, gateway) = match predecessor {
        Some(predecessor) => predecessor.take_over(load)?,
        None => load().and_then(|settings| {
            let mut gateway = Gateway::prepare(&settings, Listeners::default(), Duration::ZERO)?;
            gateway.open()?;
            Ok((settings, gateway))
        })?,
    };
    let control = match start_watchdog_and_control(&gateway) {
        // The players are this process's now, and matter more than the control socket.
        Err(error) if has_taken_over => {
            tracing::error!("cannot start the watchdog or the control socket: {error:#}");
            None
        }
        outcome => outcome?,
    };
    let (control, calls) = control.map_or((None, never()), |(thread, calls)| (Some(thread), calls));
    systemd::ready();
    fangate_config::announce(serde_json::to_string(gateway.ready())?);
    let daemon =
        Daemon { options, settings, gateway, control, was_told_to_stop: false, successor: None };
    daemon.serve(&received, calls)
}

type Calls = Receiver<Waiting>;

/// Starts the threads that answer systemd and the operator.
fn start_watchdog_and_control(gateway: &Gateway) -> Result<Option<(Acceptor, Calls)>> {
    systemd::feed_watchdog(&gateway.shared.metrics)?;
    Ok(gateway.listeners().share(ListenerKind::Control)?.map(control::serve).transpose()?)
}

struct Daemon<'a> {
    options: &'a Options<GatewaySettings>,
    settings: GatewaySettings,
    gateway: Gateway,
    control: Option<Acceptor>,
    was_told_to_stop: bool,
    successor: Option<Pid>,
}

impl Daemon<'_> {
    fn serve(mut self, signals: &Receiver<i32>, calls: Calls) -> Result<()> {
        let exits = self.gateway.exits.clone();
        let trim = tick(TRIM_PERIOD);
        let mut activity = Activity::default();
        while self.successor.is_none() {
            select! {
                recv(exits) -> exit => match exit {
                    Ok(outcome) => outcome?,
                    Err(_) => return Ok(()),
                },
                recv(signals) -> signal => self.handle_signal(signal?),
                recv(calls) -> call => {
                    let (request, caller) = call?.take();
                    caller.answer(self.handle_request(request));
                },
                recv(trim) -> _ => self.gateway.run_periodic_tasks(&mut activity),
            }
        }
        // The callers that still wait here turn to the successor.
        drop(calls);
        // A stop that came during the upgrade was meant for whoever serves.
        if let Some(successor) = self.successor
            && signals.try_iter().any(|signal| matches!(signal, SIGINT | SIGTERM))
        {
            let _ = kill_process(successor, Signal::TERM);
        }
        // The connections that could not move are being closed, and their peers get the usual time
        // to read why. The wait is counted in steps, so that a period in which this process is
        // stopped counts as only one step.
        let mut left = self.settings.close_timeout;
        while !left.is_zero() {
            match exits.recv_timeout(left.min(RETIREMENT_STEP)) {
                Ok(outcome) => outcome?,
                Err(RecvTimeoutError::Timeout) => left = left.saturating_sub(RETIREMENT_STEP),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Ok(())
    }

    /// Carries out the request that a signal stands for. A signal has no caller to answer, so a
    /// failure shows only in the log.
    fn handle_signal(&mut self, signal: i32) {
        let request = match signal {
            SIGHUP => Request::Reload { keys: None, return_refusal: false },
            SIGUSR2 => Request::Upgrade { keys: None, binary: None },
            _ if self.was_told_to_stop => {
                fangate_config::flush_log(LAST_LINES_TIME);
                std::process::exit(1)
            }
            _ => {
                self.was_told_to_stop = true;
                Request::Drain
            }
        };
        let _ = self.handle_request(request);
    }

    fn handle_request(&mut self, request: Request) -> Result<Value> {
        let mailboxes = &self.gateway.shared.mailboxes;
        match request {
            Request::Status => queries::status(&self.gateway),
            Request::Cluster => {
                Ok(self.gateway.cluster().context("this gateway has no `nats_url`")?.describe())
            }
            Request::Clients { limit, user } => queries::clients(mailboxes, limit, user),
            Request::Channels { limit } => queries::channels(mailboxes, limit),
            Request::Call(_)
            | Request::Instances { .. }
            | Request::Profile { .. }
            | Request::Players { .. } => Err(anyhow::anyhow!(
                "this is a gateway; give `fangate ctl` a map's socket or settings"
            )),
            Request::Ban { user, seconds, detail, shorten } => {
                let earlier = if shorten { EarlierBan::Replace } else { EarlierBan::KeepIfLonger };
                bans::commands::ban(&self.gateway.shared, &user, seconds, detail, earlier)
            }
            Request::Unban { user } => bans::commands::unban(&self.gateway.shared, &user),
            Request::Bans { limit } => Ok(bans::commands::list(&self.gateway.shared, limit)),
            Request::Kick { user, detail } => queries::kick(mailboxes, user, detail),
            Request::Publish { channel, kind, payload } => {
                let limit = self.settings.max_link_frame_bytes.0;
                ensure!(
                    payload.len() <= limit,
                    "the payload is over max_link_frame_bytes ({limit})"
                );
                queries::publish(mailboxes, channel, kind, &payload)
            }
            Request::Members { channel, after, limit } => {
                queries::members(mailboxes, channel, after, limit)
            }
            Request::Keep { channel, key, kind, payload, lifetime_ms } => {
                let value = (Message::reliable(kind, &payload), Duration::from_millis(lifetime_ms));
                queries::change_value(mailboxes, &channel, &key, Some(value))
            }
            Request::Forget { channel, key } => {
                queries::change_value(mailboxes, &channel, &key, None)
            }
            Request::Drain => {
                tracing::info!("draining");
                systemd::stopping();
                self.gateway.drainer()();
                let timeout = self.settings.drain_timeout.as_millis() as u64;
                Ok(json!({ "pid": std::process::id(), "drain_timeout_ms": timeout }))
            }
            Request::Reload { keys, .. } => {
                self.attempt(keys, "the reload failed, and nothing has changed", Self::reload)
            }
            Request::Upgrade { keys, binary } => {
                let failure = "the upgrade failed, and the running gateway goes on";
                self.attempt(keys, failure, |daemon| daemon.upgrade(binary))
            }
        }
    }

    fn attempt(
        &mut self,
        keys: Keys,
        failure: &'static str,
        change: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        let outcome = credentials::try_with(keys, || {
            ensure!(!self.gateway.shared.metrics.is_draining(), "the gateway is draining");
            change(self)
        });
        self.gateway.shared.metrics.note_change(outcome.is_ok());
        let outcome = if self.successor.is_none() { outcome.context(failure) } else { outcome };
        outcome.inspect_err(|error| tracing::error!("{error:#}"))
    }

    fn reload(&mut self) -> Result<Value> {
        let wanted = self.options.load()?;
        // This check comes first, because the next one would quote a URL that holds a password.
        Profile::load(&wanted)?;
        changes::check_reload(&self.settings, &wanted)?;
        self.gateway.reload(&wanted)?;
        wanted.log_level.apply();
        let changed = self.settings.differences(&wanted);
        self.settings = wanted;
        tracing::info!(?changed, "reloaded");
        Ok(json!({ "changed": changed }))
    }

    fn upgrade(&mut self, binary: Option<PathBuf>) -> Result<Value> {
        ensure!(
            std::process::id() != 1,
            "the gateway is process 1, so its container would end with it"
        );
        self.gateway.shared.bans.save()?;
        let (outcome, serving) = upgrade::hand_over(&self.gateway, &self.settings, binary)?;
        self.control = None;
        self.successor = Pid::from_raw(outcome.pid as i32);
        self.gateway.retire();
        serving?;
        let upgrade::Outcome { pid, version, pause_ms, .. } = &outcome;
        tracing::info!(pid, version, pause_ms, "upgraded");
        Ok(serde_json::to_value(outcome)?)
    }
}
