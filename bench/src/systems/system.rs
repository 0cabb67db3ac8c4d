//! What a scenario needs from a server that it measures.

use std::net::SocketAddr;

use anyhow::Result;

use crate::pool::Protocol;
use crate::process::Process;
use crate::workload::Payload;

/// A running server, and a publisher that is connected to it.
pub(crate) trait System {
    type Client: Protocol;

    /// Where clients connect.
    fn address(&self) -> SocketAddr;

    /// The server, if it was started here.
    fn process(&self) -> Option<&Process>;

    /// The next client, which is to be in `channels`.
    fn client(&mut self, channels: Vec<u32>) -> Result<Self::Client>;

    /// Whether a publish would now reach every client that is ready.
    fn has_every_client(&self) -> bool {
        true
    }

    fn publish(&mut self, channel: u32, payload: &Payload);

    /// Sends what was published, without waiting. Returns true if some is left for the next call.
    fn flush(&mut self) -> Result<bool>;
}
