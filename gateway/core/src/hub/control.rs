//! What an operator can have the hub do: report, take new limits, and move to a new process.

use std::sync::Arc;

use fangate_wire::Reason;

use super::Hub;
use super::link::HubLink;
use super::links::HubLinks;
use crate::connection::Connection;
use crate::snapshot::{Reader, Snapshot, SnapshotError, Unsent, Writer, ensure, records};
use crate::{ConnectionId, Limits, Moment, WorkerMail};

impl Hub {
    /// Each linked backend's name, and the bytes that wait for it.
    pub fn backends(&self) -> Vec<(Arc<str>, usize)> {
        self.links.iter_up().map(|(_, link)| (link.name.clone(), link.queued_bytes())).collect()
    }

    /// Takes new limits.
    pub fn reload(&mut self, limits: Arc<Limits>) {
        assert_eq!(limits.workers, self.limits.workers, "the number of workers cannot change");
        self.limits = limits;
        self.links.make_all_due();
    }

    /// Saves the hub's state. Call this once the workers have settled and their mail has been
    /// handled.
    pub fn save(&self, unsent: Unsent<'_>) -> Snapshot {
        let mut record =
            records::Hub { next_link: self.last_link, links: Vec::new(), ended: Vec::new() };
        for (id, link) in self.links.iter() {
            if !link.connection.is_open() {
                record.ended.push(link.id);
                continue;
            }
            record.links.push(records::HubLink {
                slot: id,
                id: link.id,
                name: link.name.to_string(),
                connection: link.connection.save(unsent(id)).expect("a link is no WebSocket"),
                queue: link.queued().map(|frames| frames.to_vec().into()).collect(),
            });
        }
        let mut writer = Writer::new();
        writer.write(&record);
        writer.write_capabilities(self.links.iter_up().map(|(_, link)| link.capabilities));
        let claims = self.links.iter_up().map(|(_, link)| link.claim.map(records::Claim::from));
        writer.write(&Vec::from_iter(claims));
        let connections = record.links.iter().map(|link| link.slot).collect();
        Snapshot { bytes: writer.finish(), connections }
    }

    /// Fills a fresh hub, and returns the ids to open its sockets under.
    pub fn restore(
        &mut self,
        now: Moment,
        bytes: &[u8],
    ) -> Result<Vec<ConnectionId>, SnapshotError> {
        assert!(self.links.is_empty(), "only a fresh hub is restored");
        let mut reader = Reader::new(bytes)?;
        let record: records::Hub = reader.read()?;
        let capabilities = reader.read_capabilities(record.links.len())?;
        let claims: Vec<Option<records::Claim>> = reader.read_additions(record.links.len())?;
        let mut claims = claims.into_iter();
        reader.finish()?;
        let ids: Vec<_> = record.links.iter().map(|link| link.slot).collect();
        ensure(ids.is_sorted_by(|a, b| a < b), "two links share a slot")?;
        let mut links = Vec::new();
        for (saved, capabilities) in record.links.into_iter().zip(capabilities) {
            let connection = Connection::restore(
                now,
                saved.slot,
                saved.connection,
                self.limits.max_link_frame_bytes,
                &mut self.actions,
            );
            let claim = claims.next().flatten().map(Into::into);
            let mut link = HubLink::new(
                saved.id,
                saved.name.into(),
                claim,
                capabilities,
                connection,
                &self.limits,
            );
            for frames in saved.queue {
                // Restored workers start with a full window, so these earn them no credit.
                link.queue_frames(None, frames.into_vec());
            }
            links.push((saved.slot, link));
        }
        self.links = HubLinks::restored(links);
        self.last_link = record.next_link;
        for link_id in record.ended {
            let down = || WorkerMail::LinkDown(link_id, Reason::LINK_LOST);
            self.actions.post_to_workers(self.limits.workers, down);
        }
        Ok(ids)
    }

    /// Forgets the links that moved. Those that were closing finish here.
    pub fn retire(&mut self) {
        self.links.remove_all_up();
        self.release_held_closes();
    }
}
