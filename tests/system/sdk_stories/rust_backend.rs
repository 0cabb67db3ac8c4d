//! The story backend on the Rust SDK. Those on the other SDKs do the same.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::Duration;

use fangate_backend::cluster::{Directory, Nats};
use fangate_backend::{
    Attachment, Backend, Batch, Delivery, Event, Handle, LazyChannel, Message, NameClaim,
    PresenceId, Reason,
};
use serde_json::{Value, json};

const KEPT_LIFETIME: Duration = Duration::from_secs(3600);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves until the story drops its end of `commands`.
pub fn run(commands: &Receiver<Value>, events: &Sender<Value>) {
    let mut story = RustBackend {
        backend: start(&commands.recv().unwrap()),
        events,
        handles: HashMap::new(),
        users: HashMap::new(),
        lazy: LazyChannel::new(1),
        watches: HashMap::new(),
        lists: HashMap::new(),
    };
    loop {
        match commands.try_recv() {
            Ok(command) if command["do"] == "shutdown" => {
                let is_clean = story.backend.shutdown(SHUTDOWN_TIMEOUT);
                let _ = events.send(json!({ "event": "shutDown", "clean": is_clean }));
                return;
            }
            Ok(command) => story.obey(&command),
            Err(TryRecvError::Disconnected) => return,
            Err(TryRecvError::Empty) => {
                if let Some(event) = story.backend.wait(Duration::from_millis(2)) {
                    story.hear(event);
                }
            }
        }
    }
}

fn start(options: &Value) -> Backend {
    let mut builder = Backend::builder(text(options, "name"))
        .gateways(texts(options, "gateways"))
        .key(text(options, "key").parse().unwrap())
        .takeover(options["takeover"] == true)
        .away_events(options["awayEvents"] == true)
        .lag_events(options["lagEvents"] == true)
        .redial(Duration::from_millis(10), Duration::from_millis(100));
    if let Some(url) = options["nats"].as_str() {
        builder = builder.discover(&Directory::open(Nats::new([url]).unwrap()).unwrap());
    }
    if let Some(epoch) = options["epoch"].as_u64() {
        builder = builder.claim(NameClaim { authority: 1, epoch });
    }
    builder.start().unwrap()
}

struct RustBackend<'a> {
    backend: Backend,
    events: &'a Sender<Value>,
    handles: HashMap<String, Handle>,
    users: HashMap<Handle, String>,
    lazy: LazyChannel,
    watches: HashMap<String, PresenceId>,
    /// The users so far of each list that is not complete.
    lists: HashMap<PresenceId, Vec<String>>,
}

impl RustBackend<'_> {
    fn obey(&mut self, command: &Value) {
        let field = |name| text(command, name);
        let client = || self.handles[field("user")];
        let clients = || texts(command, "users").map(|user| self.handles[user]);
        let except = command["except"].as_str().map(|user| self.handles[user]);
        let reason = || Reason::from_code(number(command, "reason") as u16);
        let mut batch = Batch::new();
        match field("do") {
            "send" => batch.send(client(), message(command)),
            "multicast" => batch.multicast(clients(), message(command)),
            "publish" => batch.publish(field("channel"), except, message(command)),
            "hurry" => batch.hurry(clients()),
            "join" => batch.join(field("channel"), clients()),
            "leave" => batch.leave(field("channel"), clients()),
            "closeChannel" => batch.close_channel(field("channel")),
            "lazyInsert" => assert!(self.lazy.insert(client())),
            "lazyRemove" => assert!(self.lazy.remove(client())),
            "lazyPublish" => self.lazy.publish(&mut batch, except, message(command)),
            "kick" => batch.kick(client(), reason(), field("detail")),
            "kickUser" => batch.kick_user(field("user"), reason(), field("detail")),
            "transfer" => batch.transfer(client(), field("address"), field("state").as_bytes()),
            "accept" => batch.accept_transfer(client()),
            "refuse" => batch.refuse_transfer(client(), field("detail")),
            "setGateways" => self.backend.set_gateways(texts(command, "gateways")).unwrap(),
            "flood" => {
                let payload = vec![0; number(command, "bytes") as usize];
                for kind in 0..number(command, "count") as u32 {
                    batch.send(client(), Message::reliable(kind, &payload));
                    self.backend.flush(&mut batch).unwrap();
                }
            }
            "keep" => batch.keep(field("channel"), field("key"), KEPT_LIFETIME, message(command)),
            "forget" => batch.forget(field("channel"), field("key")),
            "watch" => {
                let id = self.backend.watch(field("channel")).unwrap();
                self.watches.insert(field("channel").into(), id);
            }
            "unwatch" => self.backend.unwatch(self.watches[field("channel")]),
            "members" => {
                let id = self.backend.list_members(field("channel")).unwrap();
                self.lists.insert(id, Vec::new());
            }
            other => panic!("no command is called {other}"),
        }
        if self.backend.flush(&mut batch).is_err() {
            self.report(json!({ "event": "rejected" }));
        }
    }

    fn hear(&mut self, event: Event) {
        let report = match event {
            Event::LinkUp { gateway, .. } => json!({ "event": "linkUp", "gateway": gateway }),
            Event::LinkDown { link: None, .. } => return,
            Event::LinkDown { gateway, reason, retrying, .. } => json!({
                "event": "linkDown", "gateway": gateway, "reason": reason.code(), "retrying": retrying,
            }),
            Event::GoAway { .. } => json!({ "event": "goAway" }),
            Event::Attached(client) => self.meet("attached", &client),
            Event::TransferOffered(client) => self.meet("transferOffered", &client),
            Event::Message { handle, kind, payload } => json!({
                "event": "message", "user": self.users[&handle], "kind": kind,
                "payload": String::from_utf8_lossy(&payload),
            }),
            Event::Detached { handle, reason, origin, .. } => json!({
                "event": "detached", "user": self.users[&handle], "reason": reason.code(),
                "origin": format!("{origin:?}").to_lowercase(),
            }),
            Event::TransferFailed { handle, reason, detail, .. } => json!({
                "event": "transferFailed", "user": self.users[&handle], "reason": reason.code(),
                "detail": detail,
            }),
            Event::TransferCancelled { handle, .. } => {
                json!({ "event": "transferCancelled", "user": self.users[&handle] })
            }
            Event::Away { handle, .. } => json!({ "event": "away", "user": self.users[&handle] }),
            Event::Back { handle, .. } => json!({ "event": "back", "user": self.users[&handle] }),
            Event::ClientLag { handle, delay, bytes_per_second, .. } => json!({
                "event": "clientLag", "user": self.users[&handle], "delayMs": delay.as_millis(),
                "bytesPerSecond": bytes_per_second,
            }),
            Event::LinkLag { delay, .. } => {
                json!({ "event": "linkLag", "delayMs": delay.as_millis() })
            }
            Event::Members { id, channel, members, is_last, .. } => {
                let users = members.into_iter().map(|member| member.user).collect();
                return self.hear_page(id, &channel, users, is_last);
            }
            Event::MemberJoined { channel, member, .. } => {
                json!({ "event": "joined", "channel": *channel, "user": member.user })
            }
            Event::MemberLeft { channel, user, .. } => {
                json!({ "event": "left", "channel": *channel, "user": user })
            }
            other => panic!("no story expects {other:?}"),
        };
        self.report(report);
    }

    /// A list is reported whole, and the start of a watch as one join for each member.
    fn hear_page(&mut self, id: PresenceId, channel: &str, users: Vec<String>, is_last: bool) {
        let Some(list) = self.lists.get_mut(&id) else {
            for user in users {
                self.report(json!({ "event": "joined", "channel": channel, "user": user }));
            }
            return;
        };
        list.extend(users);
        if is_last {
            list.sort();
            let users = self.lists.remove(&id);
            self.report(json!({ "event": "members", "channel": channel, "users": users }));
        }
    }

    fn meet(&mut self, event: &str, client: &Attachment) -> Value {
        self.handles.insert(client.user.clone(), client.handle);
        self.users.insert(client.handle, client.user.clone());
        json!({
            "event": event, "user": client.user, "cause": format!("{:?}", client.cause).to_lowercase(),
            "route": client.route, "instance": client.instance, "data": client.data,
            "state": String::from_utf8_lossy(&client.state), "source": client.source,
        })
    }

    fn report(&self, event: Value) {
        // The story may have ended.
        let _ = self.events.send(event);
    }
}

fn message(command: &Value) -> Message<'_> {
    let delivery = match command["delivery"].as_str() {
        Some("droppable") => Delivery::Droppable,
        Some("latest") => Delivery::Latest(number(command, "latestKey")),
        _ => Delivery::Reliable,
    };
    let wait = Duration::from_millis(command["waitMs"].as_u64().unwrap_or(0));
    Message::new(number(command, "kind") as u32, text(command, "payload").as_bytes(), delivery)
        .may_wait(wait)
}

fn number(object: &Value, name: &str) -> u64 {
    object[name].as_u64().unwrap()
}

fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    object[name].as_str().unwrap()
}

fn texts<'a>(object: &'a Value, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    object[name].as_array().unwrap().iter().map(|it| it.as_str().unwrap())
}
