//! A live upgrade as one step: the nodes are saved, and fresh ones go on from their snapshots.

use std::time::Duration;

use fangate_gateway_core::snapshot::Snapshot;
use fangate_gateway_core::{ConnectionId, Hub, Moment, Node, Post, Worker};
use fastrand::Rng;

use super::{Goal, Host, Letter, Thread, take_datagrams};

/// A thread of an old process. It closes what did not move, and says whether it is still at it.
pub(super) type Retired = Box<dyn FnMut(Moment, &mut Rng) -> bool>;

impl<N: Node + 'static, A: 'static> Thread<N, A> {
    /// Takes in all mail without advancing.
    fn read_all(&mut self, now: Moment, admit: fn(&mut N, Moment, A) -> ConnectionId) -> Vec<Post> {
        while let Some(letter) = self.letters.pop_front() {
            match letter {
                Letter::Mail(mail) => self.node.handle_mail(now, mail),
                Letter::Socket(socket, admission) => {
                    let id = admit(&mut self.node, now, admission);
                    self.open(id, socket);
                }
            }
        }
        self.deadline = Moment::START;
        let actions: Vec<_> = std::iter::from_fn(|| self.node.poll_action()).collect();
        actions.into_iter().filter_map(|action| self.act(now, action)).collect()
    }

    fn unsent(&self, id: ConnectionId) -> Vec<u8> {
        let sending = self.sockets[&id].sending.as_ref();
        sending.map_or(Vec::new(), |(bytes, done)| bytes[*done..].to_vec())
    }

    /// `ids` are the new node's names for the snapshot's connections. `check` follows each later turn.
    fn hand_to(
        mut self,
        new: &mut Self,
        (snapshot, ids): (&Snapshot, &[ConnectionId]),
        retire: impl Fn(&mut N),
        check: fn(&mut N),
    ) -> Retired {
        assert_eq!(snapshot.connections.len(), ids.len());
        for (&id, &new_id) in snapshot.connections.iter().zip(ids) {
            new.open(new_id, self.sockets.remove(&id).unwrap().socket);
        }
        retire(&mut self.node);
        for (_, attached) in self.sockets.extract_if(.., |_, it| it.goal == Goal::Release) {
            attached.socket.borrow_mut().outward.ended = true;
        }
        self.letters.clear();
        self.deadline = Moment::START;
        Box::new(move |now, rng| {
            self.turn(now, rng, |_, _, _| unreachable!());
            check(&mut self.node);
            !self.sockets.is_empty()
        })
    }
}

impl Host {
    /// One in four is rolled back after the snapshots are made.
    pub fn upgrade(&mut self, now: &mut Moment, rng: &mut Rng) {
        self.stand_still(now, rng);
        let now = *now;
        let saved = |worker: &Thread<Worker, _>| worker.node.save(&|id| worker.unsent(id));
        let workers: Vec<_> = self.workers.iter().map(saved).collect();
        let mut posts = self.hub.read_all(now, Hub::admit);
        posts.extend(self.lobby.read_all(now, |_, _, never| match never {}));
        posts.into_iter().for_each(|post| self.deliver(post));
        let (hub, lobby) = (self.hub.node.save(&|id| self.hub.unsent(id)), self.lobby.node.save());
        if rng.u8(..4) == 0 {
            return;
        }

        let mut old = std::mem::replace(
            self,
            Self::new(self.limits.clone(), self.keyring.clone(), self.has_tiny_slices, rng),
        );
        self.datagrams_in.append(&mut old.datagrams_in);
        self.datagrams_out.append(&mut old.datagrams_out);
        let mut restored_logins = Vec::new();
        for ((old, new), snapshot) in old.workers.into_iter().zip(&mut self.workers).zip(workers) {
            let (ids, found) = new.node.restore(now, &snapshot.bytes).unwrap();
            restored_logins.extend(found);
            new.node.check_invariants();
            let retire = |worker: &mut Worker| {
                worker.retire(now);
                worker.check_invariants();
            };
            self.retired.push(old.hand_to(new, (&snapshot, &ids), retire, |worker| {
                assert_eq!(take_datagrams(worker), [], "both processes seal under one key");
            }));
        }
        self.hub.node.restore(now, &hub.bytes).unwrap();
        self.retired.push(old.hub.hand_to(
            &mut self.hub,
            (&hub, &hub.connections),
            Hub::retire,
            |_| {},
        ));
        self.lobby.node.restore(&lobby.bytes, restored_logins).unwrap();
        self.retired.push(old.lobby.hand_to(
            &mut self.lobby,
            (&lobby, &[]),
            |lobby| lobby.retire(now),
            |_| {},
        ));
        self.retired.append(&mut old.retired);
        self.lobby.node.check_invariants();
        self.hub.node.check_invariants();
    }

    fn stand_still(&mut self, now: &mut Moment, rng: &mut Rng) {
        self.hub.read_all(*now, Hub::admit).into_iter().for_each(|post| self.deliver(post));
        for index in 0..self.workers.len() {
            let worker = &mut self.workers[index];
            let mut posts = worker.read_all(*now, Worker::admit);
            while !worker.node.settle(*now) {
                *now += Duration::from_micros(10);
                worker.deadline = Moment::START;
                posts.extend(worker.turn(*now, rng, Worker::admit));
                worker.check_if_changed(Worker::check_invariants);
            }
            worker.node.post_gathered(*now);
            self.datagrams_out.extend(take_datagrams(&mut worker.node));
            posts.extend(worker.read_all(*now, Worker::admit));
            posts.into_iter().for_each(|post| self.deliver(post));
        }
    }
}
