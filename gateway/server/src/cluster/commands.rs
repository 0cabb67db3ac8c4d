//! Commands from subjects: publish, keep, forget, send and kick. One subscription takes them all, so that those
//! of one sender keep their order.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{Message, Subject};
use fangate_cluster::unescape;
use fangate_gateway_core::{AdminCommand, AdminEffect, Counter, Post, WorkerMail};
use fangate_wire::link;
use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use tokio::sync::Notify;

use super::Member;
use super::handle::WorkerAnswers;
use crate::metrics::Metrics;
use crate::value_changes;

const COMMANDS_PER_BATCH: usize = 1024;
/// What a waiting command takes beside its subjects and its payload.
const OVERHEAD_BYTES: usize = 128;

/// Commands that wait for the workers, each with its reply subject and its size.
struct WaitingCommands<'a> {
    commands: VecDeque<(AdminCommand, Option<Subject>, usize)>,
    bytes: usize,
    metrics: &'a Metrics,
}

/// The commands that still wait when the connection to NATS ends are counted as dropped.
impl Drop for WaitingCommands<'_> {
    fn drop(&mut self) {
        let count = self.commands.len() as u64;
        self.metrics.count(|counters| counters[Counter::DroppedNatsCommands] += count);
    }
}

impl Member<'_> {
    pub(super) async fn take_commands(&self, workers: &mut WorkerAnswers) -> Infallible {
        let prefix = format!("{}.command.", self.session.cluster);
        let mut messages = self.subscribe(format!("{prefix}>")).await;
        let backlog =
            WaitingCommands { commands: VecDeque::new(), bytes: 0, metrics: &self.shared.metrics };
        let backlog = RefCell::new(backlog);
        let arrival = Notify::new();
        // The subscription is bounded only in messages, so it is emptied at every turn.
        let receive = tokio::task::unconstrained(async {
            while let Some(message) = messages.next().await {
                self.admit(&prefix, message, &mut backlog.borrow_mut());
                arrival.notify_one();
            }
            std::future::pending().await
        });
        let dispatch = async {
            workers.finish(&mut []).await;
            loop {
                if backlog.borrow().commands.is_empty() {
                    arrival.notified().await;
                } else {
                    self.run_batch(&backlog, workers).await;
                }
            }
        };
        tokio::select! {
            never = receive => never,
            never = dispatch => never,
        }
    }

    fn admit(&self, prefix: &str, message: Message, backlog: &mut WaitingCommands<'_>) {
        let (room, max_payload_bytes) = {
            let profile = self.cluster.profile.borrow();
            (profile.backlog_bytes, profile.max_payload_bytes)
        };
        let subject = &message.subject[..];
        let size = message.length + OVERHEAD_BYTES;
        let command = subject.strip_prefix(prefix).unwrap_or_default();
        let (counter, error) = match parse(command, &message.payload, max_payload_bytes) {
            Err(error) => (Counter::RefusedNatsCommands, error),
            Ok(_) if backlog.bytes > 0 && backlog.bytes + size > room => {
                (Counter::DroppedNatsCommands, "`nats_backlog_bytes` is reached".into())
            }
            Ok(command) => {
                backlog.bytes += size;
                // A subject may be a slice that keeps a whole read buffer alive.
                let reply = message.reply.map(|reply| reply.to_string().into());
                backlog.commands.push_back((command, reply, size));
                return;
            }
        };
        self.shared.metrics.count(|counters| counters[counter] += 1);
        tracing::warn!(subject, "a command from NATS is not carried out: {error}");
        if let Some(reply) = message.reply {
            let body = json!({ "gateway": self.identity.link_address, "error": error });
            // The reply is dropped if it cannot be queued at once, since the subscription would
            // fill up during a wait.
            self.reply(&reply, body.to_string().into()).now_or_never();
        }
    }

    async fn run_batch(&self, backlog: &RefCell<WaitingCommands<'_>>, workers: &mut WorkerAnswers) {
        let (commands, replies, sizes): (Vec<_>, Vec<_>, Vec<_>) = {
            let waiting = &mut backlog.borrow_mut().commands;
            waiting.drain(..waiting.len().min(COMMANDS_PER_BATCH)).collect()
        };
        let commands = Arc::<[AdminCommand]>::from(commands);
        let mailboxes = &self.shared.mailboxes;
        workers.awaited = mailboxes.workers.len();
        for index in 0..workers.awaited {
            mailboxes.deliver(Post::Worker(index, WorkerMail::AdminCommands(commands.clone())));
        }
        let mut totals = vec![AdminEffect::default(); commands.len()];
        workers.finish(&mut totals).await;
        backlog.borrow_mut().bytes -= sizes.iter().sum::<usize>();
        self.shared
            .metrics
            .count(|counters| counters[Counter::NatsCommands] += commands.len() as u64);
        for ((command, reply), effect) in commands.iter().zip(replies).zip(totals) {
            // A request takes the first answer, so only the gateway that has the user answers.
            let is_for_user = matches!(command, AdminCommand::Send(..) | AdminCommand::Kick(..));
            if let Some(reply) = reply.filter(|_| effect.clients > 0 || !is_for_user) {
                let gateway = &self.identity.link_address;
                let body = match effect.refusal {
                    Some(error) => json!({ "gateway": gateway, "error": error.to_string() }),
                    None => json!({ "gateway": gateway, "clients": effect.clients }),
                };
                self.reply(&reply, body.to_string().into()).await;
            }
        }
    }
}

/// `command` is the subject after `<cluster>.command.`.
fn parse(command: &str, payload: &[u8], max_payload_bytes: usize) -> Result<AdminCommand, String> {
    let parse_kind = |token| {
        if payload.len() > max_payload_bytes {
            return Err("the payload is over `max_link_frame_bytes`");
        }
        parse_number(token)
            .ok_or("the kind must be a number from 0 to 4294967295, without leading zeros")
    };
    let frame = |kind| parse_kind(kind).map(|kind| AdminCommand::frame(kind, payload));
    let change_value = |channel, key, value| {
        let change = value_changes::stamped(&parse_name(channel)?, &parse_name(key)?, value);
        change.map(AdminCommand::ChangeValue).map_err(|error| error.to_string())
    };
    match command.splitn(6, '.').collect::<Vec<_>>()[..] {
        // This is refused so that the permission to publish to channels is not also one to write to
        // any user.
        ["publish" | "keep" | "forget", channel, _, ..] if channel.starts_with("user/") => {
            Err("use `send` for a user".into())
        }
        ["publish", channel, kind] => Ok(AdminCommand::Publish(parse_name(channel)?, frame(kind)?)),
        ["keep", channel, key, kind, seconds] => {
            let message = link::Message::reliable(parse_kind(kind)?, payload);
            let seconds = parse_number(seconds)
                .ok_or("the lifetime must be a number of seconds, without leading zeros")?;
            change_value(channel, key, Some((message, Duration::from_secs(seconds.into()))))
        }
        ["forget", channel, key] => change_value(channel, key, None),
        ["send", user, kind] => Ok(AdminCommand::Send(parse_name(user)?, frame(kind)?)),
        ["kick", user] => match str::from_utf8(payload) {
            Ok(detail) if detail.len() <= 255 => {
                Ok(AdminCommand::Kick(parse_name(user)?, detail.into()))
            }
            _ => Err("the payload of a kick is up to 255 bytes of UTF-8".into()),
        },
        _ => Err("expected `publish.<channel>.<kind>`, `keep.<channel>.<key>.<kind>.<seconds>`, \
            `forget.<channel>.<key>`, `send.<user>.<kind>` or `kick.<user>`"
            .into()),
    }
}

pub(super) fn parse_name(token: &str) -> Result<String, &'static str> {
    let name = unescape(token).filter(|name| !name.is_empty());
    name.ok_or("write each byte of a name that is not a letter, a digit, `-`, `_` or `/` as `=XX`")
}

/// Only one spelling is taken, so that a permission on a number cannot be got around.
fn parse_number(token: &str) -> Option<u32> {
    token.parse().ok().filter(|number: &u32| number.to_string() == token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mistake_in_a_command_is_named() {
        for (command, payload, word) in [
            ("", &b""[..], "expected"),
            ("publish.world", b"", "expected"),
            ("publish.guild.7.1", b"", "expected"),
            ("kick.ann.1", b"", "expected"),
            ("publish.*.1", b"", "=XX"),
            ("send.=61nn.1", b"", "=XX"),
            ("kick.", b"", "=XX"),
            ("publish.user/ann.1", b"", "send"),
            ("publish.user=2Fann.1", b"", "=XX"),
            ("publish.world.01", b"", "kind"),
            ("publish.world.4294967296", b"", "kind"),
            ("send.ann.1", b"four", "max_link_frame_bytes"),
            ("kick.ann", b"\xff", "UTF-8"),
            ("keep.world.news.1", b"", "expected"),
            ("keep.world.news.1.0", b"", "lifetime"),
            ("keep.world.news.1.1h", b"", "seconds"),
            ("keep.world..1.60", b"", "=XX"),
            ("keep.user/ann.news.1.60", b"", "send"),
            ("forget.user/ann.news", b"", "send"),
        ] {
            let error = parse(command, payload, 3).unwrap_err();
            assert!(error.contains(word), "{command}: {error}");
        }
        assert!(
            matches!(parse("send.a=2Eb.0", b"", 3), Ok(AdminCommand::Send(user, _)) if user == "a.b")
        );
    }

    /// A second spelling of a subject could slip past a NATS permission.
    #[test]
    fn fuzz_commands() {
        bolero::check!().for_each(|bytes| {
            let text = String::from_utf8_lossy(bytes);
            let verbs = [
                format!("publish.{text}.1"),
                format!("kick.{text}"),
                format!("forget.{text}.a"),
                format!("keep.{text}.a.1.1"),
            ];
            for command in verbs.into_iter().chain([text.to_string()]) {
                let (verb, name) = match parse(&command, &bytes[..bytes.len().min(4)], 3) {
                    Ok(AdminCommand::Publish(channel, _)) => {
                        assert!(!channel.starts_with("user/"));
                        ("publish", channel)
                    }
                    Ok(AdminCommand::Send(user, _)) => ("send", user),
                    Ok(AdminCommand::Kick(user, _)) => ("kick", user),
                    Ok(AdminCommand::ChangeValue(change)) => {
                        let change = change.fields();
                        assert!(!change.channel.starts_with("user/"));
                        (change.message.map_or("forget", |_| "keep"), change.channel.into())
                    }
                    Err(_) => continue,
                };
                assert!(command.split('.').take(2).eq([verb, &fangate_cluster::escape(&name)]));
            }
        });
    }
}
