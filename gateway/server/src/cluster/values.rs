//! Gives last values to the gateways that have missed them.
//!
//! A gateway that connects to NATS asks the others for all of theirs. It also sends them those that
//! no backend would replay, which an operator may have kept here meanwhile. A message holds `Keep`
//! and `Forget` frames, as a link would.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fangate_cluster::{escape, unescape};
use fangate_gateway_core::AdminCommand;
use fangate_wire::last_values::Change;
use fangate_wire::link::{FromBackend, ValueChange};
use fangate_wire::{Inbound, MAX_FRAME_BYTES};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::Member;

/// The wait before asking for values. It lets the other gateways carry out the commands that were
/// sent just before this gateway subscribed.
const ASKING_DELAY: Duration = Duration::from_millis(250);
/// Each change may be a publish to a large channel, so a worker takes few in one turn.
const CHANGES_PER_TURN: usize = 8;

impl Member<'_> {
    pub(super) async fn share_values(&self, own: &mut mpsc::Receiver<Arc<Change>>) -> Infallible {
        let client = &self.session.client;
        let prefix = format!("{}.values", self.session.cluster);
        let own_name = escape(&self.identity.link_address);
        let to_all = format!("{prefix}.all");
        let mut requests = self.subscribe(format!("{prefix}.wanted")).await;
        let mut pages = stream::select(
            self.subscribe(to_all.clone()).await,
            self.subscribe(format!("{prefix}.to.{own_name}")).await,
        );
        // The changes that wait in `own` are dropped, because the next call sends each of them, or
        // a later change to the same key.
        while own.try_recv().is_ok() {}
        self.send_values(&to_all, |change| change.writer == ValueChange::NO_WRITER).await;
        sleep(ASKING_DELAY).await;
        let _ = client.publish(format!("{prefix}.wanted"), own_name.clone().into()).await;
        loop {
            tokio::select! {
                Some(page) = pages.next() => self.take_values(&page.payload).await,
                Some(request) = requests.next() => {
                    let name = str::from_utf8(&request.payload).unwrap_or_default();
                    if name != own_name && unescape(name).is_some_and(|it| !it.is_empty()) {
                        self.send_values(&format!("{prefix}.to.{name}"), |_| true).await;
                    }
                }
                Some(change) = own.recv() => {
                    let mut frame = Vec::new();
                    FromBackend::ChangeValue(change.fields()).encode(&mut frame);
                    let _ = client.publish(to_all.clone(), frame.into()).await;
                }
            }
        }
    }

    async fn send_values(&self, subject: &str, wanted: fn(&ValueChange<'_>) -> bool) {
        // Every worker has every value.
        let worker = &self.shared.mailboxes.workers[0];
        let mut next = Some(0);
        while let Some(start) = next {
            let page = worker.ask_async(move |worker| {
                let now = worker.now();
                worker.node.value_page(now, start, wanted)
            });
            let Some(page) = page.await else { return };
            next = page.next;
            if !page.frames.is_empty() {
                let _ = self.session.client.publish(subject.to_owned(), page.frames.into()).await;
            }
        }
    }

    async fn take_values(&self, frames: &[u8]) {
        for changes in parse(frames).chunks(CHANGES_PER_TURN) {
            for worker in &self.shared.mailboxes.workers {
                let changes = changes.to_vec();
                let done = worker.ask_async(move |worker| {
                    let now = worker.now();
                    for change in changes {
                        worker.node.run_admin_command(now, &AdminCommand::ChangeValue(change));
                    }
                });
                done.await;
            }
        }
    }
}

/// Reads the changes in a page of values. Unknown frames are skipped, since a later version may
/// have sent them.
fn parse(frames: &[u8]) -> Vec<Arc<Change>> {
    let mut inbound: Inbound = Inbound::new(None, MAX_FRAME_BYTES);
    inbound.push(frames);
    let mut changes = Vec::new();
    while let Ok(Some(frame)) = inbound.next_frame() {
        if let Ok(FromBackend::ChangeValue(change)) = FromBackend::decode(frame) {
            changes.extend(Change::new(ValueChange { is_replay: true, ..change }).map(Arc::new));
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    /// A page that counted as new could replace a later value.
    #[test]
    fn fuzz_pages() {
        bolero::check!().for_each(|bytes| {
            assert!(super::parse(bytes).iter().all(|change| change.fields().is_replay));
        });
    }
}
