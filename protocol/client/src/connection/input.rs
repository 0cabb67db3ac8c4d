//! What a connection does with the bytes from its socket.

use std::cell::Cell;
use std::time::Instant;

use fangate_wire::client::ToClient;
use fangate_wire::handshake::{REPLY_BYTES, Reply};
use fangate_wire::session::{LaneCipher, LaneKeys, is_in_stream, next_frame};
use fangate_wire::{Inbound, MAX_FRAME_BYTES, capability};

use super::{Connection, Phase};
use crate::session::Session;
use crate::streams::ClientStreams;
use crate::{Cipher, Closed, Event};

const MAX_SPARE_BYTES: usize = 1 << 20;

thread_local! {
    /// Lent to each connection while it reads, so that thousands on one thread need one buffer.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl<C: Cipher> Connection<C> {
    /// Takes bytes from the socket, however they were cut, and gives each event in them to `sink`.
    ///
    /// An end that has chosen not to read calls this with no bytes, to put off its idle deadline.
    #[inline]
    pub fn handle_input(&mut self, bytes: &[u8], now: Instant, mut sink: impl FnMut(Event<&[u8]>)) {
        self.set_clock(now);
        let result = match self.phase {
            Phase::Handshake(..) => {
                self.shake_hands(bytes).and_then(|rest| self.read(&rest, &mut sink))
            }
            _ => self.read(bytes, &mut sink),
        };
        match result {
            Ok(()) if self.is_connected() => self.heard = now,
            Ok(()) => {}
            Err(closed) => self.end_socket(closed, sink),
        }
    }

    /// Reads the gateway's handshake message, and returns the bytes that follow it.
    fn shake_hands(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Closed> {
        let Phase::Handshake(_, received) = &mut self.phase else { return Ok(bytes.into()) };
        received.extend_from_slice(bytes);
        let message = match Reply::decode(received) {
            None => return Ok(Vec::new()),
            Some(Reply::Refused(reason)) => return Err(reason.into()),
            Some(Reply::Accepted(message)) => message,
        };
        let rest = received.split_off(REPLY_BYTES);
        if let Phase::Handshake(initiator, _) = std::mem::replace(&mut self.phase, Phase::Dialling)
        {
            let ciphers = initiator.finish(&message)?;
            self.outbound.set_cipher(ciphers.send);
            let mut inbound = Inbound::new(Some(ciphers.receive), MAX_FRAME_BYTES);
            if C::offers_aes() {
                inbound.expect_aes();
            }
            self.phase = Phase::Open(inbound);
        }
        Ok(rest)
    }

    #[inline]
    fn read(&mut self, bytes: &[u8], sink: &mut impl FnMut(Event<&[u8]>)) -> Result<(), Closed> {
        let Phase::Open(inbound) = &mut self.phase else { return Ok(()) };
        let mut spare = SPARE.take();
        inbound.swap_buffer(&mut spare);
        inbound.push(bytes);
        while let Some(frame) = self.read_messages(sink)? {
            self.handle_control(&frame, sink)?;
        }
        let Phase::Open(inbound) = &mut self.phase else { unreachable!("only an error ends it") };
        let has_part_of_a_frame = inbound.buffered() > 0;
        let mut used = Vec::new();
        inbound.swap_buffer(&mut used);
        let is_better = (spare.capacity()..=MAX_SPARE_BYTES).contains(&used.capacity());
        SPARE.set(if is_better { used } else { spare });

        let now = self.now;
        if self.is_connected()
            && let Some(state) = self.streams_mut()
        {
            if state.streams.end_input(now, has_part_of_a_frame) {
                state.probes.note_activity(now);
            }
            state.probes.note_answer(now, state.streams.awaits_ack());
        }
        self.deliver_ready(sink)
    }

    /// Delivers messages until the input ends, or until a frame of another type, which it returns.
    #[inline]
    fn read_messages(
        &mut self,
        sink: &mut impl FnMut(Event<&[u8]>),
    ) -> Result<Option<Vec<u8>>, Closed> {
        let Phase::Open(inbound) = &mut self.phase else { return Ok(None) };
        let state = self.session.as_mut().and_then(|session| session.streams.as_deref_mut());
        let mut streams = state.map(|state| &mut state.streams);
        loop {
            // Nearly all of a busy client's input takes this way, which counts once for many messages.
            if streams.as_ref().is_none_or(|streams| streams.expects_new_frames()) {
                let bytes = inbound.take_short_frames(
                    #[inline(always)]
                    |frame| {
                        let Some((kind, payload)) = ToClient::decode_message(frame) else {
                            return false;
                        };
                        sink(Event::Message { kind, payload });
                        true
                    },
                );
                if let Some(streams) = &mut streams {
                    streams.take_new_frames(bytes);
                }
            }
            let Some(frame) = inbound.next_frame().map_err(Closed::from_error)? else {
                return Ok(None);
            };
            let Some((kind, payload)) = ToClient::decode_message(frame) else {
                return Ok(Some(frame.to_vec()));
            };
            if let Some(streams) = &mut streams
                && !streams.take_frame(frame.len()).map_err(Closed::from_violation)?
            {
                continue;
            }
            sink(Event::Message { kind, payload });
        }
    }

    #[cold]
    fn handle_control(
        &mut self,
        frame: &[u8],
        sink: &mut dyn FnMut(Event<&[u8]>),
    ) -> Result<(), Closed> {
        let now = self.now;
        if is_in_stream(frame) {
            if let Some(state) = self.streams_mut()
                && !state.streams.take_frame(frame.len()).map_err(Closed::from_violation)?
            {
                return Ok(());
            }
            return self.deliver(frame, sink);
        }
        let is_connected = self.is_connected();
        match (ToClient::decode(frame).map_err(Closed::from_error)?, self.streams_mut()) {
            (ToClient::Close(close), _) => return Err(Closed::from_frame(close)),
            (ToClient::Ack(ack), Some(state)) => {
                state.streams.handle_ack(now, ack).map_err(Closed::from_violation)?;
            }
            (ToClient::Seek(position), Some(state)) => {
                state.streams.handle_seek(position).map_err(Closed::from_violation)?;
            }
            (frame, _) if !is_connected => self.handle_answer(&frame, sink)?,
            _ => {}
        }
        Ok(())
    }

    /// Takes the `Welcome` and the `Session` that answer a `Hello`.
    fn handle_answer(
        &mut self,
        frame: &ToClient<'_>,
        sink: &mut dyn FnMut(Event<&[u8]>),
    ) -> Result<(), Closed> {
        let lane_keys = self.lane_keys();
        match (frame, &mut self.session) {
            (ToClient::Welcome { terms, user, routes }, session) => {
                let has_aes = C::offers_aes() && terms.capabilities & capability::AES != 0;
                if has_aes {
                    self.outbound.agree_on_aes();
                }
                // A resume's `Welcome` is ahead of the stream, which tells of the routes in order.
                if let Some(session) = session {
                    session.capabilities = terms.capabilities;
                    return Ok(());
                }
                let session = session.insert(Session::new(*terms, user, routes));
                if terms.capabilities & self.features.capabilities() == 0 {
                    self.answer_deadline = None;
                } else {
                    session.streams = Some(ClientStreams::new(self.now, session.heartbeat).into());
                }
                sink(Event::Connected(session.welcome.clone()));
            }
            (
                ToClient::Session(terms),
                Some(Session { streams: Some(state), heartbeat, capabilities, .. }),
            ) => {
                state.connect(self.now, terms, lane_keys, *heartbeat, *capabilities)?;
                self.answer_deadline = None;
                if self.interruption.take().is_some() {
                    sink(Event::Resumed);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn lane_keys(&self) -> Option<LaneKeys> {
        let Phase::Open(inbound) = &self.phase else { return None };
        let cipher = LaneCipher::agreed(self.session.as_ref()?.capabilities);
        Some(LaneKeys::derive(cipher, self.outbound.cipher()?, inbound.cipher()?))
    }

    /// Delivers the frames that came early by the lane, and are now next in the stream.
    #[inline]
    pub(super) fn deliver_ready(
        &mut self,
        sink: &mut impl FnMut(Event<&[u8]>),
    ) -> Result<(), Closed> {
        while let Some(frames) = self.streams_mut().and_then(|state| state.streams.pop_ready()) {
            self.deliver_all(&frames, sink)?;
        }
        Ok(())
    }

    /// Delivers whole stream frames, each with its length prefix.
    #[inline]
    pub(super) fn deliver_all(
        &mut self,
        mut frames: &[u8],
        sink: &mut impl FnMut(Event<&[u8]>),
    ) -> Result<(), Closed> {
        while let Some(frame) = next_frame(&mut frames).map_err(Closed::from_error)? {
            match ToClient::decode_message(frame) {
                Some((kind, payload)) => sink(Event::Message { kind, payload }),
                None => self.deliver(frame, sink)?,
            }
        }
        Ok(())
    }

    /// Delivers a stream frame other than a message.
    #[cold]
    fn deliver(&mut self, frame: &[u8], sink: &mut dyn FnMut(Event<&[u8]>)) -> Result<(), Closed> {
        let frame = ToClient::decode(frame).map_err(Closed::from_error)?;
        if let Some(session) = &mut self.session
            && let Some(event) = session.control(&frame)?
        {
            sink(event);
        }
        Ok(())
    }
}
