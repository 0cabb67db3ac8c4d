//! The links' thread: one task for each listed gateway, which dials it again and again.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fangate_wire::link::{Claim, ToBackend};
use hashbrown::{HashMap, HashSet};
use tokio::sync::watch;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, sleep, timeout};

use crate::builder::Settings;
use crate::discovery::Discovery;
use crate::inbox::Inbox;
use crate::link::{Ending, Link, NameRequest};
use crate::presence::Presence;
use crate::roster::Roster;
use crate::socket::Address;
use crate::{Event, LinkId, LinkKey, NameClaim, Reason, Sender};

/// How long a link has to leave once its gateway is off the list.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long after the first discovered gateway further ones are still taken over.
const TAKEOVER_WINDOW: Duration = Duration::from_secs(10);

/// Shared by every backend in the process, so that no two links ever have one id.
static NEXT_LINK: AtomicU32 = AtomicU32::new(1);

/// What the caller may change while the backend runs.
#[derive(Debug, Clone, Default)]
pub(crate) struct Plan {
    pub(crate) gateways: Vec<String>,
    pub(crate) discovery: Discovery,
    pub(crate) key: Option<LinkKey>,
    /// Once this is set, every link leaves its gateway.
    pub(crate) shutdown: Option<Shutdown>,
}

/// How the links leave when the backend stops.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shutdown {
    pub(crate) timeout: Duration,
    /// What each link tells its gateway.
    pub(crate) reason: Reason,
}

/// What the thread is started with.
pub(crate) struct Start {
    pub(crate) settings: Settings,
    pub(crate) plan: watch::Receiver<Plan>,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) sender: Sender,
    /// Told whether the runtime is on io_uring.
    pub(crate) started: mpsc::Sender<io::Result<bool>>,
}

/// What the tasks share.
pub(crate) struct Context {
    pub(crate) settings: Settings,
    pub(crate) uring: bool,
    pub(crate) inbox: Arc<Inbox>,
    plan: watch::Receiver<Plan>,
    sender: Sender,
    roster: RefCell<Roster>,
    /// Whether a successor has taken the name over on any gateway.
    was_replaced: Cell<bool>,
    /// From then on, until the caller gives a list: it must not get to a new gateway before its successor.
    stopped_discovering: Cell<bool>,
}

impl Context {
    /// Runs `change`, then passes on the events and commands that it caused.
    pub(crate) fn with_roster<T>(&self, change: impl FnOnce(&mut Roster) -> T) -> T {
        let mut roster = self.roster.borrow_mut();
        let result = change(&mut roster);
        self.sender.force(&mut roster.commands);
        self.inbox.push(&mut roster.events);
        result
    }

    /// Turns a link's frame into events, which keep the order of the frames.
    #[inline]
    pub(crate) fn handle_frame(&self, roster: &mut Roster, link: LinkId, frame: ToBackend<'_>) {
        if Presence::addressee(&frame).is_some() {
            self.sender.with_presence(|presence| {
                presence.handle_frame(link, frame, &mut roster.events, &mut roster.commands);
            });
        } else {
            roster.handle_frame(link, frame);
        }
    }

    /// What a link tells its gateway as it leaves.
    pub(crate) fn reason_to_leave(&self) -> Reason {
        self.plan.borrow().shutdown.map_or(Reason::GOING_AWAY, |shutdown| shutdown.reason)
    }

    /// How long the links have to leave, once the backend shuts down.
    pub(crate) fn shutdown_timeout(&self) -> Option<Duration> {
        self.plan.borrow().shutdown.map(|shutdown| shutdown.timeout)
    }

    fn wants(&self, gateway: &String) -> bool {
        let plan = self.plan.borrow();
        plan.gateways.contains(gateway) || plan.discovery.gateways().contains(gateway)
    }
}

/// Each gateway's task.
#[derive(Default)]
struct Dialers {
    /// Dropping a gateway's entry tells its task to leave.
    stops: HashMap<String, watch::Sender<()>>,
    /// The gateways that came from the directory. The task of each ends by itself, once its link is
    /// down and the gateway is no longer listed.
    discovered: HashSet<String>,
    first_discovery: Option<Instant>,
    tasks: JoinSet<bool>,
}

impl Dialers {
    /// `is_new_list` lets it dial again where a successor has taken over.
    fn update(&mut self, plan: &Plan, is_new_list: bool, context: &Rc<Context>) {
        while self.tasks.try_join_next().is_some() {}
        self.stops.retain(|gateway, stop| {
            (plan.gateways.contains(gateway) || self.discovered.contains(gateway))
                && !stop.is_closed()
        });
        self.discovered.retain(|gateway| self.stops.contains_key(gateway));
        if is_new_list {
            context.stopped_discovering.set(false);
            for gateway in &plan.gateways {
                self.start(gateway, context.settings.takeover, context);
            }
        }
        if context.stopped_discovering.get() {
            return;
        }
        for gateway in plan.discovery.gateways() {
            let is_early =
                self.first_discovery.get_or_insert_with(Instant::now).elapsed() < TAKEOVER_WINDOW;
            self.start(&gateway, context.settings.takeover && is_early, context);
            self.discovered.insert(gateway);
        }
    }

    fn start(&mut self, gateway: &str, takeover: bool, context: &Rc<Context>) {
        self.stops.entry_ref(gateway).or_insert_with(|| {
            let (stop, stopped) = watch::channel(());
            self.tasks.spawn_local(keep_linked(gateway.into(), takeover, context.clone(), stopped));
            stop
        });
    }
}

impl Start {
    /// The body of the links' thread. Returns true if every link closed cleanly.
    pub(crate) fn run(self) -> bool {
        #[cfg(target_os = "linux")]
        if self.settings.io_uring {
            // tokio-uring writes without `MSG_NOSIGNAL`, and a C program would die of the signal.
            use nix::sys::signal::{SigSet, Signal};
            let _ = SigSet::from(Signal::SIGPIPE).thread_block();
            match tokio_uring::Runtime::new(tokio_uring::builder().entries(64)) {
                Ok(runtime) => return runtime.block_on(self.supervise(true)),
                Err(error) => tracing::warn!("links use epoll, as io_uring is refused: {error}"),
            }
        }
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => LocalSet::new().block_on(&runtime, self.supervise(false)),
            Err(error) => {
                let _ = self.started.send(Err(error));
                false
            }
        }
    }

    async fn supervise(self, uring: bool) -> bool {
        let Self { settings, mut plan, inbox, sender, started } = self;
        let (roster, was_replaced, stopped_discovering) = Default::default();
        let context = Rc::new(Context {
            settings,
            uring,
            inbox,
            plan: plan.clone(),
            sender,
            roster,
            was_replaced,
            stopped_discovering,
        });
        let _ = started.send(Ok(uring));
        let mut dialers = Dialers::default();
        let mut is_new_list = true;
        let mut discovery = plan.borrow().discovery.clone();
        let deadline = loop {
            let wanted = plan.borrow().clone();
            if let Some(shutdown) = wanted.shutdown {
                break shutdown.timeout;
            }
            dialers.update(&wanted, is_new_list, &context);
            is_new_list = tokio::select! {
                changed = plan.changed() => match changed {
                    Ok(()) => true,
                    Err(_) => break Duration::ZERO,
                },
                () = discovery.changed() => false,
            };
        };
        let Dialers { stops, mut tasks, .. } = dialers;
        while tasks.try_join_next().is_some() {}
        drop(stops);
        timeout(deadline, tasks.join_all()).await.is_ok_and(|clean| !clean.contains(&false))
    }
}

/// Dials one gateway, and redials it. Returns false if a link that was told to close could not send
/// all that it had to.
async fn keep_linked(
    gateway: String,
    mut takeover: bool,
    context: Rc<Context>,
    mut stop: watch::Receiver<()>,
) -> bool {
    let (shortest, longest) = context.settings.redial;
    let mut delay = shortest;
    // A gateway that is listed under two spellings is dialled twice with one claim. Unless the
    // link that was replaced yields, the two would replace each other for ever.
    let mut yields_to_equal = false;
    loop {
        let request = NameRequest {
            takeover: takeover && !context.was_replaced.get(),
            claim: context.settings.claim.map(|NameClaim { authority, epoch }| Claim {
                authority,
                epoch,
                yields_to_equal,
            }),
        };
        let dialled = tokio::select! {
            biased;
            _ = stop.changed() => return true,
            dialled = dial(&gateway, request, &context) => dialled,
        };
        let linked_at = Instant::now();
        let (id, ending) = match dialled {
            Ok(link) => serve(link, &gateway, &context, stop.clone()).await,
            Err(ending) => (None, ending),
        };
        // Whoever has the name at a redial came later, even if the notice of that was lost.
        takeover &= id.is_none();
        let is_replaced = ending.reason == Reason::REPLACED;
        if id.is_some() {
            yields_to_equal = is_replaced;
        }
        if is_replaced {
            context.was_replaced.set(true);
        }
        // With a claim, only its authority can say that the name is lost for good.
        let has_lost_name = is_replaced && context.settings.claim.is_none();
        if has_lost_name {
            context.stopped_discovering.set(true);
        }
        let is_stopped = stop.has_changed().is_err();
        let retrying = !is_stopped && !has_lost_name && context.wants(&gateway);
        report_down(id, &gateway, &ending, retrying, &context);
        if !retrying {
            return ending.reason == Reason::NORMAL;
        }
        if !ending.reason.should_retry() && !is_replaced {
            // Only an operator can mend this, as by adding a key, so there is no hurry.
            delay = longest;
        } else if id.is_some() && linked_at.elapsed() > longest {
            delay = shortest;
        }
        let pause = ending.retry_after + delay.mul_f64(0.5 + fastrand::f64() / 2.0);
        delay = delay.saturating_mul(2).min(longest);
        if timeout(pause, stop.changed()).await.is_err() && !context.wants(&gateway) {
            report_down(None, &gateway, &ending, false, &context);
            return true;
        }
    }
}

async fn dial(gateway: &str, request: NameRequest, context: &Context) -> Result<Link, Ending> {
    context.inbox.wait_for_room().await;
    let address = Address::parse(gateway).map_err(|error| Ending::new(Reason::LINK_LOST, error))?;
    let key = context.plan.borrow().key.clone();
    Link::open(address, key, request, context).await
}

async fn serve(
    mut link: Link,
    gateway: &str,
    context: &Context,
    stop: watch::Receiver<()>,
) -> (Option<LinkId>, Ending) {
    let id = LinkId::new(NEXT_LINK.fetch_add(1, Ordering::Relaxed));
    let queue = context.sender.open(id, link.limits, gateway, link.first_frames());
    let mut stopped = stop.clone();
    let overdue = async {
        let _ = stopped.changed().await;
        let limit = context.shutdown_timeout().unwrap_or(LEAVE_TIMEOUT);
        sleep(limit).await;
    };
    let ending = tokio::select! {
        ending = link.serve(queue, context, stop) => ending,
        () = overdue => Ending::new(Reason::TOO_SLOW, "the gateway did not let the link go in time"),
    };
    context.with_roster(|roster| {
        roster.lose_link(id);
        context.sender.with_presence(|presence| {
            presence.lose_link(id, &mut roster.events, &mut roster.commands);
        });
    });
    (Some(id), ending)
}

fn report_down(
    link: Option<LinkId>,
    gateway: &str,
    ending: &Ending,
    retrying: bool,
    context: &Context,
) {
    let gateway = gateway.to_owned();
    let reason = ending.reason;
    let detail = ending.detail.clone();
    context.sender.note_failure(format!("{gateway}: {reason}: {}", detail.escape_debug()));
    let not_listening = ending.not_listening;
    let down = Event::LinkDown { link, gateway, reason, detail, retrying, not_listening };
    context.inbox.push(&mut vec![down]);
}
