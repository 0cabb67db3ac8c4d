//! Finds the busiest channels for an operator, in slices.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use fangate_wire::link::Channel;

use super::Worker;
use super::channels::{Key, NO_LINK};
use super::effort;

/// Names a channel alike on every worker.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ChannelName {
    /// A named channel.
    Named(Arc<str>),
    /// A backend's name, and the number of one of its private channels.
    Private(Arc<str>, u64),
}

/// One worker's share of a channel.
#[derive(Debug, Default, Clone, Copy)]
pub struct ChannelReport {
    /// How many members the channel has on this worker.
    pub members: usize,
    /// Messages published to it during the last counting period.
    pub messages: u64,
}

/// Deliveries, then members, with the most first.
type Rank = Reverse<(u64, usize)>;

/// A search for one worker's busiest channels. Pass it to [`Worker::continue_survey`] until it is done.
#[derive(Debug)]
pub struct ChannelSurvey {
    wanted: usize,
    /// The slots below this are still to be seen. Channels move only downward, so none is missed.
    unseen: usize,
    busiest: BTreeSet<(Rank, ChannelName)>,
}

impl ChannelSurvey {
    /// A search for up to `wanted` channels.
    pub fn new(wanted: usize) -> Self {
        Self { wanted, unseen: usize::MAX, busiest: BTreeSet::new() }
    }

    /// Whether it has seen every channel.
    pub fn is_done(&self) -> bool {
        self.unseen == 0
    }

    /// The channels that it found.
    pub fn into_names(self) -> impl Iterator<Item = ChannelName> {
        self.busiest.into_iter().map(|(_, name)| name)
    }

    /// Among channels of equal rank it keeps those that it saw first.
    fn has_place_for(&self, rank: Rank) -> bool {
        self.busiest.len() < self.wanted
            || self.busiest.last().is_some_and(|(last, _)| rank < *last)
    }
}

impl Worker {
    /// Starts counting each channel's messages from 0.
    pub fn start_counting_messages(&mut self) {
        self.channels.start_counting();
    }

    /// Stops counting, so that the counts stand while they are surveyed.
    pub fn stop_counting_messages(&mut self) {
        self.channels.end_counting();
    }

    /// Does one slice of a survey.
    pub fn continue_survey(&self, survey: &mut ChannelSurvey) {
        let mut effort = self.effort();
        survey.unseen = survey.unseen.min(self.channels.slot_count());
        while !survey.is_done() && !effort.is_spent() {
            survey.unseen -= 1;
            effort.spend(effort::VISIT);
            let Some(traffic) = self.channels.traffic_in_slot(survey.unseen) else { continue };
            let rank = Reverse((traffic.messages * traffic.members as u64, traffic.members));
            if survey.has_place_for(rank)
                && let Some(name) = self.channel_name(traffic.key)
            {
                effort.spend(effort::MEMBERSHIP);
                survey.busiest.insert((rank, name));
                if survey.busiest.len() > survey.wanted {
                    survey.busiest.pop_last();
                }
            }
        }
    }

    /// Reports on this worker's share of one channel, which may be empty.
    pub fn channel_report(&self, name: &ChannelName) -> ChannelReport {
        let traffic = match name {
            ChannelName::Named(name) => self.channels.traffic_of(NO_LINK, Channel::Named(name)),
            ChannelName::Private(backend, number) => {
                self.links.live_named(backend).and_then(|link| {
                    self.channels.traffic_of(self.links[link].id(), Channel::Private(*number))
                })
            }
        };
        traffic.map_or_else(ChannelReport::default, |traffic| ChannelReport {
            members: traffic.members,
            messages: traffic.messages,
        })
    }

    /// `None` for a private channel whose link is gone.
    fn channel_name(&self, key: &Key) -> Option<ChannelName> {
        Some(match key {
            Key::Named(name) => ChannelName::Named(Arc::from(&**name)),
            Key::Private(link, number) => {
                ChannelName::Private(self.links[self.links.with_id(*link)?].name().clone(), *number)
            }
        })
    }
}
