//! One end of a TCP connection, as Linux runs it: selective and delayed acknowledgements, RACK with
//! its tail loss probe (RFC 8985), timestamps, a timeout that backs off (RFC 6298) and is undone if it
//! was spurious (RFC 4015), and Reno's window.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

/// IPv4, TCP and timestamps.
const HEADER_BYTES: usize = 52;
const MSS: usize = 1448;
const INITIAL_WINDOW: usize = 10 * MSS;
const DELAYED_ACK: Duration = Duration::from_millis(40);
const MIN_RTO: Duration = Duration::from_millis(200);
const MAX_RTO: Duration = Duration::from_secs(120);

pub struct Segment {
    start: usize,
    payload: Vec<u8>,
    acknowledged: usize,
    /// When it was sent, and when the newest segment was that its sender has received.
    timestamp: Duration,
    echo: Duration,
    /// The starts of the segments that wait behind a hole.
    selectively_acknowledged: Vec<usize>,
}

impl Segment {
    pub fn wire_bytes(&self) -> usize {
        HEADER_BYTES + self.payload.len()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    InFlight,
    Arrived,
    Lost,
}

struct Sent {
    start: usize,
    payload: Vec<u8>,
    time: Duration,
    state: State,
}

pub struct Tcp {
    unsent: VecDeque<u8>,
    sent: VecDeque<Sent>,
    next_start: usize,
    window: usize,
    slow_start_threshold: usize,
    /// The window is not lowered again for segments before this.
    recovery_end: usize,
    smoothed_rtt: Duration,
    rtt_variation: Duration,
    /// When the newest segment that has arrived was sent.
    newest_arrived: Duration,
    /// When the timer for the tail loss probe and the timeout last started.
    timer_start: Duration,
    has_probed: bool,
    timeouts: u32,
    /// When the first of those timeouts came, and the window before it.
    before_timeout: Option<(Duration, usize)>,

    received: usize,
    echo: Duration,
    early: BTreeMap<usize, Vec<u8>>,
    ack_due: Option<Duration>,
}

impl Tcp {
    /// `rtt` is what the handshake has measured.
    pub fn new(rtt: Duration) -> Self {
        Self {
            unsent: VecDeque::new(),
            sent: VecDeque::new(),
            next_start: 0,
            window: INITIAL_WINDOW,
            slow_start_threshold: usize::MAX,
            recovery_end: 0,
            smoothed_rtt: rtt,
            rtt_variation: rtt / 4,
            newest_arrived: Duration::ZERO,
            timer_start: Duration::ZERO,
            has_probed: false,
            timeouts: 0,
            before_timeout: None,
            received: 0,
            echo: Duration::ZERO,
            early: BTreeMap::new(),
            ack_due: None,
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
    }

    /// Appends the bytes that are next in order to `input`.
    pub fn receive(&mut self, now: Duration, segment: Segment, input: &mut Vec<u8>) {
        self.take_ack(now, &segment);
        if segment.payload.is_empty() {
            return;
        }
        self.echo = segment.timestamp;
        let is_ordinary = segment.start == self.received && self.early.is_empty();
        let may_wait = is_ordinary && self.ack_due.is_none();
        self.ack_due = Some(if may_wait { now + DELAYED_ACK } else { now });
        if segment.start >= self.received {
            self.early.insert(segment.start, segment.payload);
        }
        while let Some(payload) = self.early.remove(&self.received) {
            self.received += payload.len();
            input.extend(payload);
        }
    }

    fn take_ack(&mut self, now: Duration, ack: &Segment) {
        let mut sample = None;
        for sent in &mut self.sent {
            let has_arrived =
                sent.start < ack.acknowledged || ack.selectively_acknowledged.contains(&sent.start);
            if has_arrived && sent.state != State::Arrived {
                sent.state = State::Arrived;
                sample = Some(now - ack.echo);
                self.newest_arrived = self.newest_arrived.max(ack.echo);
                let is_slow_start = self.window < self.slow_start_threshold;
                let bytes = sent.payload.len();
                self.window += if is_slow_start { bytes } else { MSS * bytes / self.window };
            }
        }
        if let Some(sample) = sample {
            self.rtt_variation = (3 * self.rtt_variation + self.smoothed_rtt.abs_diff(sample)) / 4;
            self.smoothed_rtt = (7 * self.smoothed_rtt + sample) / 8;
        }
        if let Some((time, window)) = self.before_timeout.take_if(|_| sample.is_some())
            && ack.echo < time
        {
            self.window = window;
            for sent in self.sent.iter_mut().filter(|sent| sent.state == State::Lost) {
                sent.state = State::InFlight;
            }
        }
        while self.sent.pop_front_if(|sent| sent.start < ack.acknowledged).is_some() {
            self.timer_start = now;
            self.has_probed = false;
            self.timeouts = 0;
        }
    }

    pub fn poll(&mut self, now: Duration) -> Option<Segment> {
        self.handle_time(now);
        let in_flight = self.bytes_in_flight();
        let has_room = in_flight < self.window;
        let lost = self.sent.iter().position(|sent| sent.state == State::Lost);
        // The first hole is repaired whatever the window says, as in a fast retransmit.
        let index = match lost.filter(|&index| has_room || index == 0) {
            Some(index) => Some(index),
            None if has_room && !self.unsent.is_empty() => Some(self.cut_segment(now)),
            None if self.ack_due.is_some_and(|due| due <= now) => None,
            None => return None,
        };
        self.ack_due = None;
        let mut segment = Segment {
            start: 0,
            payload: Vec::new(),
            acknowledged: self.received,
            timestamp: now,
            echo: self.echo,
            selectively_acknowledged: self.early.keys().copied().collect(),
        };
        if let Some(index) = index {
            let sent = &mut self.sent[index];
            sent.state = State::InFlight;
            sent.time = now;
            segment.start = sent.start;
            segment.payload = sent.payload.clone();
            if index == 0 {
                self.timer_start = now;
            }
        }
        Some(segment)
    }

    /// Returns the new segment's index.
    fn cut_segment(&mut self, now: Duration) -> usize {
        let payload = Vec::from_iter(self.unsent.drain(..MSS.min(self.unsent.len())));
        let start = self.next_start;
        self.next_start += payload.len();
        let state = State::InFlight;
        self.sent.push_back(Sent { start, payload, time: now, state });
        self.sent.len() - 1
    }

    fn handle_time(&mut self, now: Duration) {
        while let Some((_, index)) = self.next_loss().filter(|(due, _)| *due <= now) {
            self.sent[index].state = State::Lost;
            if self.sent[index].start >= self.recovery_end {
                self.lower_threshold();
                self.window = self.slow_start_threshold;
            }
        }
        if self.timeout().is_some_and(|due| due <= now) {
            self.before_timeout.get_or_insert((now, self.window));
            self.lower_threshold();
            self.window = MSS;
            self.timeouts += 1;
            self.timer_start = now;
            self.has_probed = true;
            for sent in self.sent.iter_mut().filter(|sent| sent.state == State::InFlight) {
                sent.state = State::Lost;
            }
        } else if self.tail_loss_probe().is_some_and(|due| due <= now) {
            self.has_probed = true;
            self.timer_start = now;
            if let Some(last) = self.sent.iter_mut().rfind(|sent| sent.state == State::InFlight) {
                last.state = State::Lost;
            }
        }
    }

    fn lower_threshold(&mut self) {
        self.slow_start_threshold = (self.window / 2).max(2 * MSS);
        self.recovery_end = self.next_start;
    }

    fn bytes_in_flight(&self) -> usize {
        let in_flight = self.sent.iter().filter(|sent| sent.state == State::InFlight);
        in_flight.map(|sent| sent.payload.len()).sum()
    }

    /// When RACK next declares a segment lost, and its index.
    fn next_loss(&self) -> Option<(Duration, usize)> {
        let is_overtaken =
            |sent: &Sent| sent.state == State::InFlight && sent.time < self.newest_arrived;
        let overtaken = self.sent.iter().enumerate().filter(|(_, sent)| is_overtaken(sent));
        overtaken.map(|(index, sent)| (sent.time + self.smoothed_rtt * 5 / 4, index)).min()
    }

    fn tail_loss_probe(&self) -> Option<Duration> {
        let last = self.sent.back().filter(|_| !self.has_probed)?;
        let ack_delay = if self.sent.len() == 1 { MIN_RTO } else { Duration::from_millis(2) };
        Some(last.time.max(self.timer_start) + 2 * self.smoothed_rtt + ack_delay)
    }

    fn timeout(&self) -> Option<Duration> {
        let rto = self.smoothed_rtt + MIN_RTO.max(4 * self.rtt_variation);
        (!self.sent.is_empty())
            .then(|| self.timer_start + MAX_RTO.min(rto * 2_u32.saturating_pow(self.timeouts)))
    }

    pub fn deadline(&self) -> Option<Duration> {
        let loss = self.next_loss().map(|(due, _)| due);
        [loss, self.tail_loss_probe(), self.timeout(), self.ack_due].into_iter().flatten().min()
    }
}
