//! Counts the messages of each channel while an operator surveys the traffic.

/// A span of time in which messages are counted. Each has a number, so that starting one need not
/// reset every channel.
#[derive(Default)]
pub(super) struct CountingPeriod {
    number: u32,
    is_running: bool,
}

/// The messages that were published to one channel in one counting period.
#[derive(Default)]
pub(super) struct Tally {
    period: u32,
    messages: u32,
}

impl CountingPeriod {
    pub(super) fn start(&mut self) {
        *self = Self { number: self.number.wrapping_add(1), is_running: true };
    }

    pub(super) fn end(&mut self) {
        self.is_running = false;
    }

    #[inline]
    pub(super) fn count(&self, tally: &mut Tally, messages: u32) {
        if self.is_running {
            tally.messages = self.read(tally).saturating_add(messages);
            tally.period = self.number;
        }
    }

    pub(super) fn read(&self, tally: &Tally) -> u32 {
        if tally.period == self.number { tally.messages } else { 0 }
    }
}
