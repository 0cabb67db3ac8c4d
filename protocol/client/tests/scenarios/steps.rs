//! What each step of a scenario does.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use fangate_wire::client::ToClient;
use fangate_wire::{GoAway, Reason};

use crate::gateway::{Answer, Gateway};
use crate::listener::{Connection, Dials, KEYS, Listener, Port};
use crate::player::{Player, Players};

const PATIENCE: Duration = Duration::from_secs(45);
/// What `gateway says go_away` asks for.
const RETRY_AFTER_MS: u32 = 1000;

/// What a scenario's other threads tell it.
pub enum Input {
    Opened(Connection),
    Frame(SocketAddr, Vec<u8>),
    Player(String),
}

/// One scenario under way.
pub struct Run {
    inputs: Receiver<Input>,
    gateway: Gateway,
    login_port: Listener,
    resume_port: Listener,
    fallback_port: Listener,
    player: Player,
    addresses: Vec<String>,
    token: String,
    max_attempts: u32,
    cut_at: Option<Instant>,
    events: VecDeque<String>,
    send_results: VecDeque<String>,
}

/// A reason's name or code.
pub fn parse_reason(word: &str) -> anyhow::Result<Reason> {
    match Reason::ALL.iter().find(|reason| reason.name() == word) {
        Some(reason) => Ok(*reason),
        None => Ok(Reason::from_code(word.parse().with_context(|| format!("no reason {word}"))?)),
    }
}

impl Run {
    pub fn new(number: u8, players: &dyn Players) -> anyhow::Result<Self> {
        let (sender, inputs) = mpsc::channel();
        let listen = |port| Listener::new(number, port, players.transport(), sender.clone());
        let login_port = listen(Port::Login)?;
        Ok(Self {
            inputs,
            gateway: Gateway::new(),
            addresses: vec![login_port.name()],
            login_port,
            resume_port: listen(Port::Resume)?,
            fallback_port: listen(Port::Fallback)?,
            player: players.add(number, sender.clone()),
            token: "fresh".into(),
            max_attempts: 0,
            cut_at: None,
            events: VecDeque::new(),
            send_results: VecDeque::new(),
        })
    }

    pub fn take_step(&mut self, step: &str) -> anyhow::Result<()> {
        match step.split(' ').collect::<Vec<_>>()[..] {
            ["client", ref words @ ..] => self.take_client_step(words)?,
            ["gateway", ref words @ ..] => self.take_gateway_step(words)?,
            ["fallback", "has", "had", count, "logins"] => {
                self.expect_count(count, |gateway| gateway.fallback_logins)?;
            }
            ["path", "is", "cut"] => {
                self.cut_at = Some(Instant::now());
                self.gateway.cut();
            }
            ["path", "falls", "silent"] => self.gateway.fall_silent(),
            ["dials", "are", fate] => self.login_port.set_dials(match fate {
                "served" => Dials::Served,
                "refused" => Dials::Refused,
                "dropped" => Dials::Dropped,
                "unanswered" => Dials::Unanswered,
                "intercepted" => Dials::Intercepted,
                _ => bail!("there is no such step"),
            })?,
            ["wait", millis, "ms"] => {
                let end = Instant::now() + Duration::from_millis(millis.parse()?);
                while self.take_input(end)? {}
            }
            [""] => {}
            _ => bail!("there is no such step"),
        }
        Ok(())
    }

    fn take_client_step(&mut self, words: &[&str]) -> anyhow::Result<()> {
        match *words {
            ["has", "a", "fallback"] => self.addresses.push(self.fallback_port.name()),
            ["has", "a", kind, "token"] => self.token = kind.into(),
            ["has", count, "attempts"] => self.max_attempts = count.parse()?,
            ["starts"] => self.start_client(),
            ["logs", "in"] => {
                self.start_client();
                self.expect_event("connected")?;
            }
            ["sends", kind] => self.expect_send(&format!("send world {kind} 1"), "ok")?,
            ["cannot", "send", bytes, "bytes", "on", route, "as", cause] => {
                self.expect_send(&format!("send {route} 0 {bytes}"), cause)?;
            }
            ["leaves"] => (self.player)("close"),
            ["hears", "connected", "after", "retries"] => {
                let event = self.wait_for(|run| {
                    run.events.retain(|event| !event.starts_with("reconnecting"));
                    run.events.pop_front()
                })?;
                ensure!(event == "connected", "it heard {event:?}");
            }
            ["hears", "message", kind] => self.expect_event(&format!("message {kind}"))?,
            ["hears", event] => self.expect_event(event)?,
            ["hears", event, reason] => {
                self.expect_event(&format!("{event} {}", parse_reason(reason)?.code()))?;
            }
            ["has", "waited", "over", millis, "ms"] => {
                let waited = self.cut_at.context("the path was not cut")?.elapsed();
                ensure!(waited >= Duration::from_millis(millis.parse()?), "it waited {waited:?}");
            }
            _ => bail!("there is no such step"),
        }
        Ok(())
    }

    fn take_gateway_step(&mut self, words: &[&str]) -> anyhow::Result<()> {
        let gateway = &mut self.gateway;
        match *words {
            ["offers", "no", "resume"] => gateway.offers_resume = false,
            ["has", "a", "resume", "window", "of", millis, "ms"] => {
                gateway.resume_window_ms = millis.parse()?;
            }
            ["has", "an", "idle", "timeout", "of", millis, "ms"] => {
                gateway.idle_timeout_ms = millis.parse()?;
            }
            ["names", "another", "address", "for", "resumes"] => {
                gateway.resume_address = self.resume_port.name();
            }
            ["welcomes", hellos] => self.set_answer(hellos, Answer::Welcome)?,
            ["ignores", hellos] => self.set_answer(hellos, Answer::Ignore)?,
            ["closes", hellos, "as", reason] => {
                self.set_answer(hellos, Answer::Close(parse_reason(reason)?))?;
            }
            ["closes", "as", reason] => gateway.close(parse_reason(reason)?),
            ["stalls", "for", millis, "ms"] => {
                std::thread::sleep(Duration::from_millis(millis.parse()?));
            }
            ["stops", "acknowledging"] => gateway.acknowledges = false,
            ["sends", kind] => {
                gateway.send(&ToClient::Message { kind: kind.parse()?, payload: b"" })
            }
            ["says", "route_up"] => gateway.send(&ToClient::RouteUp { route: 0 }),
            ["says", "route_down"] => {
                gateway.send(&ToClient::RouteDown { route: 0, reason: Reason::LINK_LOST });
            }
            ["says", "transferred"] => gateway.send(&ToClient::Transferred { route: 0 }),
            ["says", "go_away"] => {
                let notice = GoAway { deadline_ms: 30_000, retry_after_ms: RETRY_AFTER_MS };
                gateway.send(&ToClient::GoAway(notice));
            }
            ["repeats", "its", "stream"] => gateway.repeat_stream_from(0),
            ["writes", digits] => gateway.write(&hex::decode(digits)?),
            ["gets", expected] => {
                let received = self.wait_for(|run| run.gateway.received.pop_front())?;
                ensure!(received == expected, "it got {received}");
            }
            ["has", "had", count, "logins"] => self.expect_count(count, |it| it.logins)?,
            ["gets", "a", "resume"] => {
                self.wait_for(|run| (run.gateway.resumes > 0).then_some(()))?
            }
            _ => bail!("there is no such step"),
        }
        Ok(())
    }

    fn set_answer(&mut self, hellos: &str, answer: Answer) -> anyhow::Result<()> {
        match hellos {
            "logins" => self.gateway.answer_to_logins = answer,
            "resumes" => self.gateway.answer_to_resumes = answer,
            _ => bail!("there is no such step"),
        }
        Ok(())
    }

    fn start_client(&mut self) {
        let addresses = self.addresses.join(",");
        (self.player)(&format!(
            "start {addresses} {} {} {}",
            KEYS.0, self.token, self.max_attempts
        ));
    }

    fn expect_event(&mut self, expected: &str) -> anyhow::Result<()> {
        let event = self.wait_for(|run| run.events.pop_front())?;
        ensure!(event == expected, "it heard {event:?}");
        Ok(())
    }

    fn expect_send(&mut self, command: &str, expected: &str) -> anyhow::Result<()> {
        (self.player)(command);
        let result = self.wait_for(|run| run.send_results.pop_front())?;
        ensure!(result == expected, "the send gave {result}");
        Ok(())
    }

    fn expect_count(&mut self, count: &str, read: fn(&Gateway) -> usize) -> anyhow::Result<()> {
        let expected = count.parse()?;
        let count = self.wait_for(|run| Some(read(&run.gateway)).filter(|it| *it >= expected))?;
        ensure!(count == expected, "it has had {count}");
        Ok(())
    }

    /// Serves the client until `find` gives something.
    fn wait_for<T>(&mut self, find: impl Fn(&mut Self) -> Option<T>) -> anyhow::Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(found) = find(self) {
                return Ok(found);
            }
            ensure!(self.take_input(deadline)?, "it did not happen; unread: {:?}", self.events);
        }
    }

    /// False once the deadline has passed.
    fn take_input(&mut self, deadline: Instant) -> anyhow::Result<bool> {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(false) };
        match self.inputs.recv_timeout(left) {
            Ok(Input::Opened(connection)) => self.gateway.add_connection(connection),
            Ok(Input::Frame(peer, frame)) => self.gateway.take_frame(peer, &frame)?,
            Ok(Input::Player(line)) => match line.strip_prefix("send ") {
                Some(result) => self.send_results.push_back(result.into()),
                None => self.events.push_back(line),
            },
            Err(_) => return Ok(false),
        }
        Ok(true)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        (self.player)("close");
    }
}
