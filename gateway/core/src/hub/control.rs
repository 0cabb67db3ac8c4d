//! What an operator can have the hub do: report, take new limits, and move to a new process.

use std::sync::Arc;

use fangate_wire::Reason;
use slab::Slab;

use super::Hub;
use super::link::Link;
use crate::connection::Connection;
use crate::snapshot::{self, Reader, Snapshot, SnapshotError, Unsent, Writer, records};
use crate::{ConnectionId, Limits, Moment, WorkerMail};

impl Hub {
    /// Each linked backend's name, and the bytes that wait for it.
    pub fn backends(&self) -> Vec<(Arc<str>, usize)> {
        self.open_links().map(|(_, link)| (link.name.clone(), link.queued_bytes)).collect()
    }

    /// Takes new limits.
    pub fn reload(&mut self, limits: Arc<Limits>) {
        self.limits = limits;
        self.make_all_due();
    }

    /// Its state, once the workers have settled and their mail is in.
    pub fn save(&self, unsent: Unsent<'_>) -> Snapshot {
        let links = self.open_links().filter_map(|(slot, link)| {
            Some(records::HubLink {
                slot: slot as u32,
                id: link.id,
                name: link.name.to_string(),
                connection: link.connection.save(unsent(slot as ConnectionId))?,
                queue: link.queue.iter().map(|(_, frames)| frames.clone().into()).collect(),
            })
        });
        let ended = self.links.iter().filter(|(_, link)| !link.connection.is_open());
        let record = records::Hub {
            next_link: self.next_link,
            links: links.collect(),
            ended: ended.map(|(_, link)| link.id).collect(),
        };
        let connections = record.links.iter().map(|link| link.slot).collect();
        let mut writer = Writer::new();
        writer.write(&record);
        writer.write_capabilities(self.open_links().map(|(_, link)| link.capabilities));
        Snapshot { bytes: writer.finish(), connections }
    }

    /// Fills a fresh hub, and gives the ids to open its sockets under.
    pub fn restore(
        &mut self,
        now: Moment,
        bytes: &[u8],
    ) -> Result<Vec<ConnectionId>, SnapshotError> {
        let mut reader = Reader::new(bytes)?;
        let record: records::Hub = reader.read()?;
        let capabilities = reader.read_capabilities(record.links.len())?;
        reader.finish()?;
        let slots: Vec<_> = record.links.iter().map(|link| link.slot).collect();
        snapshot::ensure(slots.is_sorted_by(|a, b| a < b), "two links share a slot")?;
        let (limits, actions) = (&self.limits, &mut self.actions);
        let links = record.links.into_iter().zip(capabilities).map(|(saved, capabilities)| {
            let max_frame_bytes = limits.max_link_frame_bytes;
            let connection =
                Connection::restore(now, saved.slot, saved.connection, max_frame_bytes, actions);
            let mut link = Link::new(saved.id, saved.name.into(), capabilities, connection, limits);
            // Restored workers start with a full window, so these earn them no credit.
            saved.queue.into_iter().for_each(|frames| link.enqueue(None, frames.into_vec()));
            (saved.slot as usize, link)
        });
        self.links = links.collect::<Slab<_>>();
        self.slots = self.links.iter().map(|(slot, link)| (link.id, slot)).collect();
        self.make_all_due();
        self.next_link = record.next_link;
        for id in record.ended {
            let down = || WorkerMail::LinkDown(id, Reason::LINK_LOST);
            self.actions.post_to_workers(self.limits.workers, down);
        }
        Ok(slots)
    }

    /// Forgets the links that moved. Those that were closing finish here.
    pub fn retire(&mut self) {
        self.links.retain(|_, link| !link.connection.is_open());
        self.say_held_closes();
        self.slots.clear();
        self.make_all_due();
    }
}
