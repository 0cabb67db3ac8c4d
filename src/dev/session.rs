//! The loop of `fangate dev`: what each save, each build and each crash leads to.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use fangate_map::project::SETTINGS;
use fangate_map::world::printable;
use fangate_service::control::{MapReload, ReloadRefusal};

use super::build::{Build, Built, Program};
use super::game::{Game, Status};
use super::gateway::Gateway;
use super::page::Page;
use super::processes::{Group, POLL_PERIOD, Process};
use super::project::{MESSAGES, WEB};
use super::say;
use super::watcher::{Saves, Watcher};

/// A game that ends sooner than this after its start would only end again.
const MIN_UPTIME: Duration = Duration::from_secs(10);
const SHOWN_CHANGES: usize = 20;

pub struct Options {
    pub is_release: bool,
    pub bots: u16,
    /// The URL of the game's page.
    pub url: String,
}

pub struct Session<'a> {
    group: &'a Group,
    gateway: Gateway,
    page: Arc<Page>,
    options: Options,
    watcher: Watcher,
    /// The build that is under way, and the time of the latest save that it includes.
    build: Option<(Build, Instant)>,
    /// The time of the latest save of the rules, if no build includes that save yet.
    unbuilt: Option<Instant>,
    /// The latest build that compiled, which may not be the one that runs.
    latest: Option<Rc<Program>>,
    /// The build that ran before the running one, to go back to.
    fallback: Option<Rc<Program>>,
    /// Whether content has been saved that the running game lacks.
    is_content_stale: bool,
    game: Option<Game>,
    bots: Option<Process>,
    has_announced: bool,
    /// The stored fields whose loss has been reported. Characters who are offline go on having them.
    dropped_fields: BTreeSet<String>,
}

impl<'a> Session<'a> {
    pub fn new(
        group: &'a Group,
        gateway: Gateway,
        page: Arc<Page>,
        options: Options,
    ) -> Result<Self> {
        Ok(Self {
            group,
            gateway,
            page,
            options,
            watcher: Watcher::new()?,
            build: None,
            unbuilt: Some(Instant::now()),
            latest: None,
            fallback: None,
            is_content_stale: false,
            game: None,
            bots: None,
            has_announced: false,
            dropped_fields: BTreeSet::new(),
        })
    }

    pub fn run(mut self) -> Result<()> {
        let mut outcome = Ok(());
        while outcome.is_ok() && !self.group.is_stopping() {
            outcome = self.turn();
        }
        self.stop_bots();
        if let Some(game) = self.game.take() {
            say("Saving the characters and stopping.");
            game.stop();
        }
        outcome
    }

    fn turn(&mut self) -> Result<()> {
        if let Some(saves) = self.watcher.next_saves(POLL_PERIOD)? {
            self.take_saves(saves);
        }
        if let Some((build, saved)) = self.build.take_if(|(build, _)| build.has_ended()) {
            // A build that a save has overtaken may have half of a change, so it never runs.
            if self.unbuilt.is_none() {
                self.take_build(build.finish(), saved);
            }
        }
        if self.build.is_none()
            && let Some(saved) = self.unbuilt.take()
        {
            say("Building the game.");
            self.build = Some((Build::start(self.group, self.options.is_release)?, saved));
        }
        self.check_processes()
    }

    fn take_saves(&mut self, saves: Saves) {
        if saves.has_web {
            self.page.note_change();
        }
        self.is_content_stale |= saves.has_content;
        // A build may write the lock file itself.
        if saves.has_rules || (saves.has_lock_file && self.build.is_none()) {
            // Content that was saved with the rules may need them, so it waits for the build.
            self.unbuilt = Some(saves.at);
        } else if saves.has_content {
            self.apply_content(saves.at);
            if !self.runs_latest() && self.build.is_none() && self.unbuilt.is_none() {
                // The latest rules may have failed for want of this content.
                self.apply_rules(saves.at);
            }
        }
    }

    fn take_build(&mut self, built: Result<Built>, saved: Instant) {
        match built.and_then(|built| self.keep(&built)) {
            Err(error) => self.show_mistake("The game does not build", &error),
            Ok(()) if self.runs_latest() => say("The rules have not changed."),
            Ok(()) => self.apply_rules(saved),
        }
        if self.is_content_stale {
            self.apply_content(saved);
        }
    }

    fn keep(&mut self, built: &Built) -> Result<()> {
        self.watcher.add_libraries(&built.libraries)?;
        if !self.latest.as_ref().is_some_and(|latest| latest.is_copy_of(&built.executable)) {
            self.latest = Some(Rc::new(Program::copy_of(&built.executable)?));
        }
        Ok(())
    }

    fn runs_latest(&self) -> bool {
        let both = self.game.as_ref().zip(self.latest.as_ref());
        both.is_some_and(|(game, latest)| Rc::ptr_eq(&game.program, latest))
    }

    /// Deploys the latest build, or starts it if no game runs.
    fn apply_rules(&mut self, saved: Instant) {
        let Some(program) = self.latest.clone() else { return };
        self.end_stuck_game();
        let Some(game) = &mut self.game else {
            self.start(program);
            return;
        };
        let before = game.program.clone();
        match game.deploy(self.group, program) {
            Ok(deployed) => {
                let characters = deployed.characters;
                let took = seconds_since(saved);
                self.fallback = Some(before);
                self.follow_new_rules();
                say(format!("The rules are live after {took}. Characters in play: {characters}."));
                self.show_dropped_fields(deployed.dropped_fields);
            }
            Err(error) => self.show_mistake("The new rules cannot take over", &error),
        }
    }

    /// Reloads the content, or deploys the running rules again if a reload cannot apply it.
    fn apply_content(&mut self, saved: Instant) {
        if self.end_stuck_game() {
            self.apply_rules(saved);
            return;
        }
        let Some(game) = &self.game else { return };
        match game.reload(self.group) {
            Ok(MapReload::Applied { content, changed }) => {
                self.is_content_stale = false;
                let took = seconds_since(saved);
                let changes = list_changes(&[content, changed].concat());
                say(format!("Content is in force after {took}.{changes}"));
                self.show_stray_portals();
            }
            Ok(MapReload::Refused { refused }) => match refused {
                ReloadRefusal::BadSettings(cause) => {
                    self.show_mistake(&format!("{SETTINGS} has a mistake"), &cause);
                }
                ReloadRefusal::BadContent(cause) => {
                    self.show_mistake("The content has a mistake", &cause);
                }
                ReloadRefusal::NeedsDeploy { changes, .. } => {
                    let changes = list_changes(&changes);
                    say(format!(
                        "Deploying the game, since these changes need a new process:{changes}"
                    ));
                    self.deploy_content(saved);
                }
            },
            Err(error) => self.show_mistake("The content was not reloaded", &error),
        }
    }

    /// Deploys the running rules again, so that a new process reads the settings and the content.
    fn deploy_content(&mut self, saved: Instant) {
        let Some(game) = &mut self.game else { return };
        match game.deploy(self.group, game.program.clone()) {
            Ok(_) => {
                self.fallback = None;
                self.is_content_stale = false;
                say(format!("Content is in force after {}, by a deploy.", seconds_since(saved)));
                self.show_stray_portals();
            }
            Err(error) => self.show_mistake("A deploy cannot apply it either", &error),
        }
    }

    fn start(&mut self, program: Rc<Program>) {
        match Game::start(self.group, program, self.gateway.link_address) {
            Ok(game) => {
                self.page.lead_to(&game.map);
                self.game = Some(game);
                self.follow_new_rules();
                if std::mem::replace(&mut self.has_announced, true) {
                    say("The game is running again.");
                } else {
                    say(format!("Native clients connect to {}.", self.page.native_address()));
                    say(format!("Play at {}", self.options.url));
                    say("Save a file to change the game. Ctrl-C stops it.");
                }
            }
            Err(error) => self.show_mistake("The game does not start", &error),
        }
    }

    /// Writes the page's messages and starts the bots again, for a process that has just begun to serve.
    fn follow_new_rules(&mut self) {
        let Some(program) = self.game.as_ref().map(|game| game.program.clone()) else { return };
        self.is_content_stale = false;
        self.show_stray_portals();
        if Path::new(WEB).is_dir() {
            let before = std::fs::read(MESSAGES).ok();
            let mut types = Command::new(program.path());
            types.args(["types", "--javascript", MESSAGES]);
            if let Err(error) = self.group.run(types) {
                say(format!("{MESSAGES} was not written: {error:#}"));
            }
            if std::fs::read(MESSAGES).ok() != before {
                self.page.note_change();
            }
        }
        self.stop_bots();
        if self.options.bots > 0 {
            let mut bots = Command::new(program.path());
            bots.args(["bots", "--clients", &self.options.bots.to_string()]).stdout(Stdio::null());
            // Bots that the developer starts count from 1, and must not take these ones' logins.
            bots.args(["--first=100001", "--allow-restarts"]);
            let started = self.group.spawn(&mut bots);
            self.bots = started.inspect_err(|it| say(format!("No bots play: {it:#}"))).ok();
        }
    }

    fn show_dropped_fields(&mut self, fields: BTreeSet<String>) {
        for field in fields.into_iter().filter(|it| self.dropped_fields.insert(it.clone())) {
            say(format!(
                "These rules drop the stored field {field:?}. A live game allows that only if \
                 `drop_fields` in {SETTINGS} lists it."
            ));
        }
    }

    /// Names each portal that leads to no map of the game's one process. Such a portal is not refused,
    /// since `Rules::transfer` may give its `to` a meaning.
    fn show_stray_portals(&self) {
        let Some(game) = &self.game else { return };
        let Ok(Status { portals_out, maps }) = game.status(self.group) else { return };
        for portal in portals_out {
            say(format!(
                "The portal {portal} leads to no map, unless `Rules::transfer` redirects it. \
                 The maps are: {}.",
                maps.join(", ")
            ));
        }
    }

    fn stop_bots(&mut self) {
        if let Some(mut bots) = self.bots.take() {
            bots.stop();
        }
    }

    /// Ends a game that is stuck, and returns whether there was one.
    fn end_stuck_game(&mut self) -> bool {
        let Some(game) = self.game.take_if(|game| game.is_stuck(self.group)) else { return false };
        say("The game is stuck in a tick, so it is killed. Characters are as last saved.");
        game.kill();
        true
    }

    fn check_processes(&mut self) -> Result<()> {
        if let Some(status) = self.gateway.process.exit_status() {
            bail!("the gateway ended with {status}");
        }
        if let Some(status) = self.bots.as_mut().and_then(Process::exit_status) {
            self.bots = None;
            say(format!("The bots ended with {status}. They start again with the next rules."));
        }
        let Some(status) = self.game.as_mut().and_then(Game::exit_status) else { return Ok(()) };
        let Some(game) = self.game.take() else { return Ok(()) };
        if game.since.elapsed() >= MIN_UPTIME {
            say(format!("The game ended with {status}, so it is started again."));
            self.fallback = None;
            self.start(game.program);
        } else if let Some(fallback) = self.fallback.take() {
            say(format!("The game ended with {status}, so the rules before it are started."));
            self.start(fallback);
        } else {
            say(format!("The game ended with {status}. The next save starts it again."));
        }
        Ok(())
    }

    fn show_mistake(&self, what: &str, cause: &dyn Display) {
        if self.group.is_stopping() {
            return;
        }
        let meanwhile = match self.game {
            Some(_) => "The game plays on as it was.",
            None => "Waiting for the next save.",
        };
        say(printable(&format!("{what}: {cause:#}\n{meanwhile}")));
    }
}

fn seconds_since(start: Instant) -> String {
    format!("{:.2} s", start.elapsed().as_secs_f64())
}

/// The end of a message, with an indented line for each change.
fn list_changes(changes: &[String]) -> String {
    let mut lines =
        String::from_iter(changes.iter().take(SHOWN_CHANGES).flat_map(|it| ["\n  ", it.as_str()]));
    if changes.is_empty() {
        lines += " No value has changed.";
    } else if changes.len() > SHOWN_CHANGES {
        lines += &format!("\n  and {} more", changes.len() - SHOWN_CHANGES);
    }
    printable(&lines)
}
