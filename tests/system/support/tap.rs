//! Sits in a cleartext link, records the backend's commands, and can hold a frame back.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};

use fangate_wire::handshake::Preamble;
use fangate_wire::link::{FromBackend, ToBackend};
use fangate_wire::{Inbound, MAX_FRAME_BYTES};

use super::eventually;

#[derive(Debug, Clone, Copy)]
pub enum Frame<'a> {
    Command(FromBackend<'a>),
    Event(ToBackend<'a>),
}

#[derive(Default)]
struct State {
    commands: Vec<Vec<u8>>,
    trap: Option<fn(Frame) -> bool>,
    holding: bool,
    sockets: Vec<UnixStream>,
}

#[derive(Clone)]
pub struct Tap {
    /// What the backend dials.
    pub path: PathBuf,
    shared: Arc<(Mutex<State>, Condvar)>,
}

impl Tap {
    pub fn to(gateway: &Path) -> Self {
        let path = gateway.with_file_name(format!("tap-{}.sock", fastrand::u32(..)));
        let (listener, gateway) = (UnixListener::bind(&path).unwrap(), gateway.to_owned());
        let tap = Self { path, shared: Arc::default() };
        let own = tap.clone();
        std::thread::spawn(move || {
            for backend in listener.incoming().flatten() {
                let Ok(gateway) = UnixStream::connect(&gateway) else { continue };
                let copy = |socket: &UnixStream| socket.try_clone().unwrap();
                own.state().sockets.extend([copy(&backend), copy(&gateway)]);
                for (from, to, inward) in [(&backend, &gateway, true), (&gateway, &backend, false)]
                {
                    let (tap, from, to) = (own.clone(), copy(from), copy(to));
                    std::thread::spawn(move || {
                        let _ = tap.pump(&from, &to, inward);
                        let _ = to.shutdown(Shutdown::Write);
                    });
                }
            }
        });
        tap
    }

    /// What `pick` finds in the commands so far.
    pub fn commands<T>(&self, pick: impl Fn(FromBackend) -> Option<T>) -> Vec<T> {
        let commands = &self.state().commands;
        commands.iter().filter_map(|frame| pick(FromBackend::decode(frame).unwrap())).collect()
    }

    /// The next frame that `trap` picks, and all behind it, wait for [`Self::release`].
    pub fn hold_at(&self, trap: fn(Frame) -> bool) {
        self.state().trap = Some(trap);
    }

    pub fn await_hold(&self) {
        eventually("the frame comes", || self.state().holding);
    }

    pub fn release(&self) {
        let mut state = self.state();
        state.trap = None;
        state.holding = false;
        self.shared.1.notify_all();
    }

    /// Ends the link, and whatever is held with it. The backend may dial again.
    pub fn cut(&self) {
        self.state().sockets.drain(..).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.shared.0.lock().unwrap()
    }

    fn pump(
        &self,
        mut from: &UnixStream,
        mut to: &UnixStream,
        inward: bool,
    ) -> std::io::Result<()> {
        if inward {
            let mut preamble = Preamble::CLEARTEXT_LINK.encode();
            from.read_exact(&mut preamble)?;
            to.write_all(&preamble)?;
        }
        let (mut frames, mut bytes): (Inbound, _) =
            (Inbound::new(None, MAX_FRAME_BYTES), [0; 16 << 10]);
        let mut unsent = Vec::new();
        while let count @ 1.. = from.read(&mut bytes)? {
            frames.push(&bytes[..count]);
            unsent.extend_from_slice(&bytes[..count]);
            // Each frame goes on by itself, so that those before a held one are not held too.
            while let Some(frame) = frames.next_frame().unwrap() {
                self.inspect(frame, inward);
                to.write_all(unsent.drain(..unsent.len() - frames.buffered()).as_slice())?;
            }
        }
        Ok(())
    }

    fn inspect(&self, bytes: &[u8], inward: bool) {
        let mut state = self.state();
        let frame = if inward {
            state.commands.push(bytes.to_vec());
            Frame::Command(FromBackend::decode(bytes).unwrap())
        } else {
            Frame::Event(ToBackend::decode(bytes).unwrap())
        };
        if state.trap.take_if(|trap| trap(frame)).is_some() {
            state.holding = true;
            drop(self.shared.1.wait_while(state, |state| state.holding).unwrap());
        }
    }
}
