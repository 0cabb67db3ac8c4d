//! What a peer must do to stand in for the gateway in a game.

use std::collections::BTreeMap;

use super::peer::Dialect;

/// The channel on which a broker's clients publish their input.
pub(super) const INPUT_CHANNEL: &str = "in";

/// Who changes a player's subscriptions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subscriber {
    Backend,
    Client,
}

/// A player comes to want a channel, or stops wanting it.
#[derive(Clone, Copy)]
pub(crate) struct Subscription {
    pub(crate) player: u32,
    pub(crate) channel: u32,
    pub(crate) is_wanted: bool,
}

/// Each method writes to `out`. A player's own channel has the player's number.
pub(crate) trait Relay: Dialect {
    /// Further arguments for the server.
    const ARGUMENTS: &[&str] = &[];
    const SUBSCRIBER: Subscriber;

    /// The first of `channels` is the player's own.
    fn open_player(channels: &[u32], out: &mut Vec<u8>) -> Self;

    /// Subscribes the publisher to every input, each preceded by its player's number in four bytes.
    fn listen_to_inputs(out: &mut Vec<u8>);

    fn send_input(player: u32, payload: &[u8], out: &mut Vec<u8>);

    fn subscribe(changes: &[Subscription], out: &mut Vec<u8>);

    /// Publishes one message on each channel.
    fn publish_joined(messages: &BTreeMap<u32, Vec<u8>>, out: &mut Vec<u8>);

    /// Like `publish_joined`, for a server that can let these pass others.
    fn publish_urgent(messages: &BTreeMap<u32, Vec<u8>>, out: &mut Vec<u8>) {
        Self::publish_joined(messages, out);
    }
}
