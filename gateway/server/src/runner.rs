//! The loop that joins one node to one driver.

use std::convert::Infallible;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fangate_gateway_core::{
    Action, ClientAdmission, ConnectionId, Handover, Hub, LinkAdmission, Lobby, Moment, Node,
    Worker,
};
use fangate_gateway_io::{Driver, Event};
use rustix::time::{ClockId, clock_gettime};

use crate::listeners::Door;
use crate::mailbox::{Letter, Mailbox, PostOffice};
use crate::metrics::Board;

/// How often a thread measures its load and publishes its counters.
const REPORT_PERIOD: Duration = Duration::from_millis(100);

/// What the three kinds of node do differently.
pub(crate) trait Role: Node {
    type Admission;

    fn take_socket(&mut self, now: Moment, admission: Self::Admission) -> ConnectionId;

    fn take_load(&mut self, _load: f64) {}

    /// Only the lobby listens and releases.
    fn as_lobby(&mut self) -> Option<&mut Lobby> {
        None
    }
}

impl Role for Lobby {
    type Admission = Infallible;

    fn take_socket(&mut self, _: Moment, admission: Infallible) -> ConnectionId {
        match admission {}
    }

    fn as_lobby(&mut self) -> Option<&mut Lobby> {
        Some(self)
    }
}

impl Role for Hub {
    type Admission = LinkAdmission;

    fn take_socket(&mut self, now: Moment, admission: LinkAdmission) -> ConnectionId {
        self.admit(now, admission)
    }
}

impl Role for Worker {
    type Admission = ClientAdmission;

    fn take_socket(&mut self, now: Moment, admission: ClientAdmission) -> ConnectionId {
        self.admit(now, admission)
    }

    fn take_load(&mut self, load: f64) {
        self.handle_load(load);
    }
}

/// What every thread shares.
pub(crate) struct Shared {
    pub(crate) started: Instant,
    pub(crate) post_office: PostOffice,
    pub(crate) board: Arc<Board>,
}

impl Shared {
    fn now(&self) -> Moment {
        Moment::START + self.started.elapsed()
    }
}

pub(crate) struct Runner<'a, R: Role> {
    pub(crate) node: R,
    pub(crate) driver: Box<dyn Driver>,
    pub(crate) mailbox: &'a Mailbox<R::Mail, R::Admission>,
    pub(crate) shared: &'a Shared,
    /// Its place on the board of counters.
    pub(crate) number: usize,
    /// What each of the driver's listeners is for.
    pub(crate) doors: Vec<Door>,
}

impl<R: Role> Runner<'_, R> {
    pub(crate) fn run(mut self) -> io::Result<()> {
        let mut last_report = (self.shared.now(), thread_cpu_time());
        loop {
            let now = self.shared.now();
            self.read_mail(now);
            let deadline = self.node.advance(now);
            self.act();
            if now >= last_report.0 + REPORT_PERIOD {
                let (since, cpu_before) =
                    std::mem::replace(&mut last_report, (now, thread_cpu_time()));
                self.node
                    .take_load((last_report.1 - cpu_before).div_duration_f64(now.since(since)));
                self.shared.board.publish(self.number, self.node.counters());
            }
            if self.node.is_finished() {
                return Ok(());
            }
            let timeout = deadline.since(now);
            self.wait(if !timeout.is_zero() && self.mailbox.try_sleep() {
                timeout
            } else {
                Duration::ZERO
            })?;
        }
    }

    fn read_mail(&mut self, now: Moment) {
        for letter in self.mailbox.collect() {
            match letter {
                Letter::Mail(mail) => self.node.handle_mail(now, mail),
                Letter::Socket(socket, admission) => {
                    self.driver.open(self.node.take_socket(now, *admission), socket)
                }
            }
        }
    }

    fn act(&mut self) {
        while let Some(action) = self.node.poll_action() {
            match action {
                Action::Send(id, bytes) => self.driver.send(id, bytes),
                Action::Pause(id) => self.driver.pause(id),
                Action::Resume(id) => self.driver.resume(id),
                Action::ShutDown(id) => self.driver.shut_down(id),
                Action::Close(id) => self.driver.close(id),
                Action::Release(id) => self.driver.release(id),
                Action::Post(post) => self.shared.post_office.deliver(*post),
            }
        }
        if !self.doors.is_empty() && self.node.as_lobby().is_some_and(|lobby| lobby.is_draining()) {
            self.doors.clear();
            self.driver.stop_listening();
        }
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        let Self { node, driver, shared, doors, .. } = self;
        let (mut woke, mut accepted) = (None, Vec::new());
        driver.wait(timeout, &mut |event| {
            let now = *woke.get_or_insert_with(|| shared.now());
            match (event, node.as_lobby()) {
                (Event::Received(id, bytes), _) => node.handle_received(now, id, bytes),
                (Event::Sent(id, buffer), _) => node.handle_sent(now, id, buffer),
                (Event::Ended(id), _) => node.handle_ended(now, id),
                (Event::Closed(id), _) => node.handle_closed(id),
                (Event::Accepted(listener, socket), Some(lobby)) => {
                    accepted.extend(
                        doors[listener]
                            .entrance(&socket)
                            .map(|entrance| (lobby.admit(now, entrance), socket)),
                    );
                }
                (Event::AcceptFailed(error), Some(lobby)) => lobby.handle_accept_error(now, &error),
                (Event::Released(id, socket), Some(lobby)) => {
                    hand_over(lobby.handle_released(id), socket, shared)
                }
                (event, None) => unreachable!("only the lobby gets {event:?}"),
            }
        })?;
        accepted.into_iter().for_each(|(id, socket)| driver.open(id, socket));
        Ok(())
    }
}

fn hand_over(handover: Handover, socket: OwnedFd, shared: &Shared) {
    let post_office = &shared.post_office;
    match handover {
        Handover::Worker(index, client) => {
            post_office.workers[index].put(Letter::Socket(socket, client.into()))
        }
        Handover::Hub(link) => post_office.hub.put(Letter::Socket(socket, link.into())),
    }
}

fn thread_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
