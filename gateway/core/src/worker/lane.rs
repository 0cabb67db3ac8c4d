//! The lanes' datagrams: which session each belongs to, and which addresses may be sent to.

use fangate_wire::session::{CHALLENGE_BYTES, Lane, LaneCipher};

use super::Worker;
use super::datagrams::{Datagrams, LanePath};
use super::ids::SessionId;
use super::input::{ForwardContext, forward_frames};
use crate::snapshot::{Reader, SnapshotError, Writer};
use crate::{AwsLc, Counter, DetailedReason, Moment};

const LANE_ID_BYTES: usize = 4;

/// What a client's datagrams start with. The kernel picks the worker's socket by the first byte.
pub(super) fn lane_id(worker: usize, session: SessionId) -> [u8; LANE_ID_BYTES] {
    let [low, middle, high, _] = session.0.to_le_bytes();
    [worker as u8, low, middle, high]
}

/// The lane's cipher for each of a snapshot's `count` sessions with streams. The release before has
/// only ChaCha20, and gives none.
pub(super) fn read_lane_ciphers(
    reader: &mut Reader<'_>,
    count: usize,
) -> Result<impl Iterator<Item = LaneCipher> + use<>, SnapshotError> {
    let are_on_aes: Vec<bool> = reader.read_additions(count)?;
    let cipher = |is_on_aes| if is_on_aes { LaneCipher::Aes } else { LaneCipher::ChaCha };
    Ok(are_on_aes.into_iter().map(cipher))
}

impl Worker {
    /// A session's capabilities are those of its login, and a resume may have agreed on another cipher.
    pub(super) fn save_lane_ciphers(&self, writer: &mut Writer) {
        let states = self.sessions.iter().filter_map(|(_, session)| session.carrier.streams());
        let ciphers = states.map(|state| state.streams.lane().map(Lane::cipher));
        writer.write(&Vec::from_iter(ciphers.map(|cipher| cipher == Some(LaneCipher::Aes))));
    }

    /// A datagram arrived, which this decrypts in place. One that is not authentic is only counted.
    pub fn handle_datagram(&mut self, now: Moment, path: LanePath, datagram: &mut [u8]) {
        let length = datagram.len();
        let Some((id, sealed)) = self.addressee(datagram) else {
            self.counters[Counter::DatagramsIgnored] += 1;
            return;
        };
        match self.read_datagram(now, id, path, sealed, length) {
            Ok(true) => {
                self.counters[Counter::DatagramsReceived] += 1;
                self.end_stream_input(now, id);
            }
            Ok(false) => self.counters[Counter::DatagramsIgnored] += 1,
            Err(why) => self.close(now, id, &why),
        }
    }

    /// Passes the waiting datagrams to `send`, which returns how many of them went through AF_XDP.
    pub fn send_datagrams(&mut self, send: impl FnOnce(&Datagrams) -> u64) {
        if !self.datagrams.is_empty() {
            self.counters[Counter::XdpDatagrams] += send(&self.datagrams);
            self.datagrams.clear();
        }
    }

    /// The session that a datagram names, and the rest of it.
    fn addressee<'a>(&self, datagram: &'a mut [u8]) -> Option<(SessionId, &'a mut [u8])> {
        let (&mut [worker, low, middle, high], sealed) = datagram.split_first_chunk_mut()?;
        let id = SessionId(u32::from_le_bytes([low, middle, high, 0]));
        let state = self.sessions.get(id)?.carrier.streams()?;
        // Backends have been told that an away session is silent.
        (usize::from(worker) == self.index && !state.is_away()).then_some((id, sealed))
    }

    /// Decrypts a datagram and forwards its frames. Returns false if the datagram is not authentic,
    /// or has arrived before.
    fn read_datagram(
        &mut self,
        now: Moment,
        id: SessionId,
        path: LanePath,
        sealed: &mut [u8],
        length: usize,
    ) -> Result<bool, DetailedReason> {
        let session = &mut *self.sessions.get_mut(id);
        let serial = session.login.serial;
        let state = session.streams_mut();
        let Some(arrival) = state.streams.handle_datagram::<AwsLc>(now, sealed)? else {
            return Ok(false);
        };
        state.charge_control(now, &self.limits)?;
        // A datagram is no sign of life for the connection, which has heartbeats of its own. Nor does
        // it keep a session without one alive, if that session's stream cannot go on.
        if state.connection().is_some() || !state.streams.depends_on_connection() {
            state.last_heard = now;
        }
        if let Some(sample) = arrival.round_trip {
            self.counters.round_trips.add(sample);
        }
        if state.path != Some(path) && arrival.is_newest {
            let subject = format!("{serial} {} {} {}", state.resumes, state.moves, path.peer);
            let challenge = self.secret.challenge(&subject);
            let lane = state.streams.lane_mut().expect("a lane has opened the datagram");
            if arrival.response == Some(challenge) {
                self.counters[Counter::LaneMoves] += u64::from(state.path.is_some());
                state.path = Some(path);
                state.moves = state.moves.wrapping_add(1);
                lane.use_new_path();
            } else if length >= CHALLENGE_BYTES {
                // The source address may be forged. To rule out amplification, the challenge is
                // sent only if it is no longer than the datagram that came.
                self.datagrams.add(path, |out| lane.challenge::<AwsLc>(challenge, out));
                self.counters[Counter::DatagramsSent] += 1;
            }
        }
        let context = ForwardContext {
            links: &mut self.links,
            limits: &self.limits,
            counters: &mut self.counters,
        };
        forward_frames(now, session, arrival.frames, context)?;
        Ok(true)
    }
}
