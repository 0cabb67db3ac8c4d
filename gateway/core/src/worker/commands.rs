//! Carries out the links' commands, in each link's order.

use fangate_wire::Reason;

use super::Worker;
use super::channels::TOKEN;
use super::effort::{self, Effort};
use super::sessions::RouteId;
use crate::work::{Command, Run, Work};
use crate::{Counter, DetailedReason, Moment};

impl Worker {
    /// Links take turns, so that a flood on one does not hold up another.
    pub(super) fn run_commands(&mut self, now: Moment) {
        let mut effort = self.slice();
        let slots = self.links.capacity();
        for _ in 0..slots {
            if effort.is_spent() || self.queues.has_full() {
                return;
            }
            self.link_turn = (self.link_turn + 1) % slots;
            if self.links.contains(self.link_turn) {
                self.run_link(now, self.link_turn, &mut effort);
            }
        }
    }

    /// It stops for full queues. That passes the worker's own pace back to the link, while a client
    /// that does not read only has its queue moved to its backlog.
    fn run_link(&mut self, now: Moment, link: usize, effort: &mut Effort) {
        while let Some(mut progress) = self.links[link].inbox.pop_front() {
            while let Some((command, after)) = progress.work.command_at(progress.next_command) {
                if effort.is_spent() || self.queues.has_full() {
                    return self.links[link].inbox.push_front(progress);
                }
                if self.run(now, link, &progress.work, progress.block, command, effort) {
                    progress.next_command = after;
                }
                effort.spend(effort::VISIT + self.channels.take_side_effort());
            }
            self.links[link].credit += progress.work.command_bytes();
            self.store.release(progress.block);
        }
        if !self.links[link].is_live {
            self.drop_link(now, link, effort);
        }
    }

    /// False if the command is unfinished, and must be run again.
    fn run(
        &mut self,
        now: Moment,
        link: usize,
        work: &Work,
        block: u32,
        command: &Command,
        effort: &mut Effort,
    ) -> bool {
        let id = self.links[link].id;
        let cost = match *command {
            Command::Deliver { handles, run } => {
                self.deliver(link, work.handles(handles), block, run)
            }
            Command::Publish { channel, except, run } => {
                let members = self.channels.audience(id, work.channel(channel), run.frames);
                if members.is_empty() {
                    return true;
                }
                let left_out = self.links[link].attachments.get(&except).map(|seat| seat.client);
                let recipients = members.iter().copied().filter(|&client| Some(client) != left_out);
                let count =
                    self.queues.push(recipients, self.store.add(block, run), run.bytes.len());
                self.counters[Counter::Deliveries] += count * u64::from(run.frames);
                members.len()
            }
            Command::Join { channel, handles } => {
                self.each_seat(link, work.handles(handles), |worker, seat| {
                    let joined = worker.channels.join(
                        id,
                        work.channel(channel),
                        seat.client,
                        1 << seat.route,
                    );
                    // Ignoring the join would leave a silent gap in what the client hears.
                    if joined > worker.limits.max_channels_per_client {
                        worker.close(now, seat.client, &Reason::TOO_MANY_CHANNELS.into());
                        effort.spend(effort::SESSION_CHANGE);
                    }
                })
            }
            Command::Leave { channel, handles } => {
                self.each_seat(link, work.handles(handles), |worker, seat| {
                    worker.channels.leave(
                        id,
                        work.channel(channel),
                        seat.client,
                        1 << seat.route | TOKEN,
                    );
                })
            }
            Command::CloseChannel(channel) => {
                return self.channels.close(id, work.channel(channel), effort);
            }
            _ => self.run_rare(now, link, work, command),
        };
        effort.spend(cost);
        true
    }

    fn run_rare(&mut self, now: Moment, link: usize, work: &Work, command: &Command) -> usize {
        match *command {
            Command::Kick { handle, ref refusal } => {
                self.each_seat(link, &[handle], |worker, seat| {
                    worker.close(now, seat.client, refusal)
                });
            }
            Command::KickUser { user, ref refusal } => {
                if let Some(client) = self.channels.session_of(work.name(user)) {
                    self.close(now, client, refusal);
                }
            }
            Command::Transfer { handle, address, state } => {
                self.each_seat(link, &[handle], |worker, seat| {
                    worker.begin_transfer(
                        now,
                        seat,
                        work.name(address),
                        &work.frames[state.range()],
                    );
                });
            }
            Command::AcceptTransfer { handle } => self.answer_offer(now, link, handle, Ok(())),
            Command::RefuseTransfer { handle, detail } => {
                self.answer_offer(
                    now,
                    link,
                    handle,
                    Err(DetailedReason::new(Reason::TRANSFER_REFUSED, work.name(detail))),
                );
            }
            _ => unreachable!("`run` handles {command:?}"),
        }
        effort::SESSION_CHANGE
    }

    fn deliver(&mut self, link: usize, handles: &[u64], block: u32, run: Run) -> usize {
        let (piece, attachments) = (self.store.add(block, run), &self.links[link].attachments);
        let recipients = handles.iter().filter_map(|handle| Some(attachments.get(handle)?.client));
        let count = self.queues.push(recipients, piece, run.bytes.len());
        self.counters[Counter::Deliveries] += count;
        self.counters[Counter::DeadHandles] += handles.len() as u64 - count;
        handles.len()
    }

    fn each_seat(
        &mut self,
        link: usize,
        handles: &[u64],
        mut act: impl FnMut(&mut Self, RouteId),
    ) -> usize {
        for handle in handles {
            match self.links[link].attachments.get(handle) {
                Some(&seat) => act(self, seat),
                None => self.counters[Counter::DeadHandles] += 1,
            }
        }
        handles.len() * effort::MEMBERSHIP
    }
}
