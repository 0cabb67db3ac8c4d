//! The event loop of a node's thread. A node is the lobby, the hub or a worker. The loop passes the
//! driver's events and the thread's mail to the node, and carries out the node's actions.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fangate_gateway_core::{Action, ConnectionId, Handover, Moment, Node, OutputCheck};
use fangate_gateway_io::{Driver, Event, TcpInfo};
use fangate_service::Peak;

use crate::bans::Bans;
use crate::clock::AbsenceDetector;
use crate::lanes::Lanes;
use crate::listeners::ListenerKind;
use crate::mailbox::{Incoming, Mailbox, Mailboxes};
use crate::metrics::Metrics;
use crate::role::Role;
use crate::thread_time::ThreadTime;

/// How often a thread measures its load and publishes its counters.
pub(crate) const REPORT_PERIOD: Duration = Duration::from_millis(100);

/// What every thread shares.
pub(crate) struct Shared {
    pub(crate) started: Instant,
    /// How long earlier processes had served when this one started. The nodes' clock includes this
    /// time, so that it runs on across upgrades.
    pub(crate) inherited_time: Duration,
    pub(crate) mailboxes: Mailboxes,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) bans: Bans,
}

impl Shared {
    pub(crate) fn uptime(&self) -> Duration {
        self.inherited_time + self.started.elapsed()
    }

    pub(crate) fn now(&self) -> Moment {
        Moment::START + self.uptime()
    }
}

/// One node with its driver and its sockets.
pub(crate) struct Runner<'a, R: Role> {
    pub(crate) node: R,
    pub(crate) driver: Box<dyn Driver>,
    pub(crate) shared: &'a Shared,
    /// The thread's number: 0 for the lobby, 1 for the hub, and then the workers.
    pub(crate) number: usize,
    /// What each of the driver's listeners is for.
    pub(crate) listener_kinds: Vec<ListenerKind>,
    pub(crate) lanes: Lanes,
    /// A successor has taken over, so this thread only finishes closing its sockets.
    pub(crate) has_retired: bool,
    pub(crate) sockets: usize,
    pub(crate) absence_detector: AbsenceDetector,
    mailbox: &'a Mailbox<R>,
    last_report: (Moment, ThreadTime),
    /// When the first event of this turn came, if any did.
    woke: Option<Moment>,
    longest_turn: Peak,
}

impl<'a, R: Role> Runner<'a, R> {
    pub(crate) fn new(
        node: R,
        driver: Box<dyn Driver>,
        lanes: Lanes,
        mailbox: &'a Mailbox<R>,
        shared: &'a Shared,
        number: usize,
    ) -> Self {
        Self {
            node,
            driver,
            shared,
            number,
            listener_kinds: Vec::new(),
            lanes,
            has_retired: false,
            sockets: 0,
            absence_detector: AbsenceDetector::new(shared.now()),
            mailbox,
            last_report: (shared.now(), ThreadTime::read()),
            woke: None,
            longest_turn: Peak::default(),
        }
    }

    pub(crate) fn run(mut self) -> io::Result<()> {
        loop {
            let timeout = self.work()?;
            if self.node.is_finished() || (self.has_retired && self.sockets == 0) {
                self.shared.metrics.vitals.finish(self.number);
                return Ok(());
            }
            let may_sleep = !timeout.is_zero() && self.mailbox.try_sleep();
            self.wait(if may_sleep { timeout } else { Duration::ZERO })?;
        }
    }

    /// Reads the time to pass to the node, and first tells the node if the thread has been absent.
    pub(crate) fn now(&mut self) -> Moment {
        read_clock(self.shared, &mut self.absence_detector, &mut self.node)
    }

    /// Handles mail, datagrams and deadlines, and carries out the node's actions. Returns how long
    /// the next wait may last.
    pub(crate) fn work(&mut self) -> io::Result<Duration> {
        let began = self.now();
        let now = self.read_mail(began)?;
        self.node.receive_datagrams(now, &mut self.lanes);
        let deadline = self.node.advance(now);
        self.node.flush_datagrams(now, &mut self.lanes);
        let deadline = self.lanes.flush(now).map_or(deadline, |pause| deadline.min(now + pause));
        while let Some(action) = self.node.poll_action() {
            self.act(action);
        }
        if self.has_retired || !self.node.wants_connections() {
            self.stop_listening();
        }
        let ended = self.shared.now();
        let turn = ended.since(self.woke.take().unwrap_or(began));
        self.longest_turn.add(ended.since(Moment::START), turn);
        if now >= self.last_report.0 + REPORT_PERIOD {
            let (since, before) = self.last_report;
            let time = ThreadTime::read();
            self.last_report = (now, time);
            self.node.handle_load_sample(time.load_since(before, now.since(since)));
            self.report();
        }
        Ok(deadline.since(ended))
    }

    pub(crate) fn report(&mut self) {
        let cpu_time = self.last_report.1.busy();
        let longest_turn = self.longest_turn.get();
        self.shared.metrics.publish(self.number, self.node.counters(), cpu_time, longest_turn);
    }

    /// Handles the queued mail and returns the time. The clock is read again after each task, since
    /// a task can block, as one does during an upgrade.
    pub(crate) fn read_mail(&mut self, mut now: Moment) -> io::Result<Moment> {
        for incoming in self.mailbox.drain() {
            if self.has_retired {
                continue;
            }
            match incoming {
                Incoming::Mail(mail) => self.node.handle_mail(now, mail),
                Incoming::Socket(socket, admission) => {
                    let id = self.node.adopt_socket(now, *admission);
                    self.open(id, socket);
                }
                Incoming::Task(task) => {
                    task(self)?;
                    now = self.now();
                }
            }
        }
        Ok(now)
    }

    pub(crate) fn open(&mut self, id: ConnectionId, socket: OwnedFd) {
        self.sockets += 1;
        self.driver.open(id, socket);
    }

    pub(crate) fn stop_listening(&mut self) {
        if !self.listener_kinds.is_empty() {
            self.listener_kinds.clear();
            self.driver.stop_listening();
        }
    }

    #[inline]
    pub(crate) fn act(&mut self, action: Action) {
        match action {
            Action::Send(id, bytes) => self.driver.send(id, bytes),
            Action::Pause(id) => self.driver.pause(id),
            Action::Resume(id) => self.driver.resume(id),
            Action::CheckInput(id) => self.check_input(id),
            Action::CheckOutput(id, sent_bytes) => self.check_output(id, sent_bytes),
            Action::ShutDown(id) => self.driver.shut_down(id),
            Action::Close(id) => self.driver.close(id),
            Action::Release(id) => self.driver.release(id),
            Action::Post(_) if self.has_retired => {}
            Action::Post(post) => self.shared.mailboxes.deliver(*post),
        }
    }

    fn check_input(&mut self, id: ConnectionId) {
        let Some((socket, _)) = self.driver.inspect(id) else { return };
        if rustix::io::ioctl_fionread(socket).is_ok_and(|waiting| waiting > 0) {
            let now = self.now();
            self.node.handle_input_waiting(now, id);
        }
    }

    fn check_output(&mut self, id: ConnectionId, sent_bytes: u64) {
        let Some((socket, unsent)) = self.driver.inspect(id) else { return };
        let Some(tcp) = TcpInfo::of(socket) else { return };
        let unacknowledged_bytes = unsent.len() + tcp.unacknowledged_bytes;
        let check = OutputCheck { sent_bytes, unacknowledged_bytes, round_trip: tcp.round_trip };
        let now = self.now();
        self.node.handle_output_checked(now, id, check);
    }

    pub(crate) fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.absence_detector.plan_sleep(timeout);
        self.handle_events(|driver, report| driver.wait(timeout, report))
    }

    /// Passes to the node whatever `source` has the driver report.
    pub(crate) fn handle_events(
        &mut self,
        source: impl FnOnce(&mut dyn Driver, &mut dyn FnMut(Event<'_>)) -> io::Result<()>,
    ) -> io::Result<()> {
        let Self {
            node,
            driver,
            shared,
            listener_kinds,
            lanes,
            woke,
            sockets,
            absence_detector,
            ..
        } = self;
        let mut accepted = Vec::new();
        *woke = None;
        source(&mut **driver, &mut |event| {
            // The thread can be stopped between two events, and what piles up meanwhile must not
            // count against a rate. So each event has its own time.
            let now = read_clock(shared, absence_detector, node);
            woke.get_or_insert(now);
            match event {
                Event::Received(id, bytes) => node.handle_received(now, id, bytes),
                Event::Sent(id, buffer) => node.handle_sent(now, id, buffer),
                Event::Ended(id) => node.handle_ended(now, id),
                Event::Closed(id) => {
                    *sockets -= 1;
                    node.handle_closed(id);
                }
                Event::Accepted(listener, socket) => {
                    if let Some(peer_source) = listener_kinds[listener].peer_source(&socket) {
                        accepted.push((node.handle_accepted(now, peer_source), socket));
                    }
                }
                Event::Readable(socket) => lanes.note_readable(socket),
                Event::AcceptFailed(error) => node.handle_accept_error(now, &error),
                Event::Released(id, socket) => {
                    *sockets -= 1;
                    hand_over(node.handle_released(id), socket, shared);
                }
            }
        })?;
        for (id, socket) in accepted {
            self.open(id, socket);
        }
        Ok(())
    }
}

/// A node learns the time only through this function, so it hears that its thread was absent before
/// it can time a peer out for that gap.
#[inline]
fn read_clock(
    shared: &Shared,
    absence_detector: &mut AbsenceDetector,
    node: &mut impl Node,
) -> Moment {
    let now = shared.now();
    if let Some(absence) = absence_detector.observe(now) {
        node.handle_absence(now, absence);
    }
    now
}

fn hand_over(handover: Handover, socket: OwnedFd, shared: &Shared) {
    let mailboxes = &shared.mailboxes;
    match handover {
        Handover::Worker(index, client) => {
            mailboxes.workers[index].push(Incoming::Socket(socket, client.into()))
        }
        Handover::Hub(link) => mailboxes.hub.push(Incoming::Socket(socket, link.into())),
    }
}
