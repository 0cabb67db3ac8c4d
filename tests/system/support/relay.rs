//! Passes one TCP connection on and records its bytes.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

type Recording = Arc<Mutex<Vec<u8>>>;

pub struct Relay {
    pub address: SocketAddr,
    inward: Recording,
    outward: Recording,
}

impl Relay {
    pub fn to(gateway: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            address: listener.local_addr().unwrap(),
            inward: Arc::default(),
            outward: Arc::default(),
        };
        let (inward, outward) = (relay.inward.clone(), relay.outward.clone());
        std::thread::spawn(move || {
            let (peer, gateway) =
                (listener.accept().unwrap().0, TcpStream::connect(gateway).unwrap());
            std::thread::scope(|scope| {
                scope.spawn(|| pump(&peer, &gateway, &inward));
                pump(&gateway, &peer, &outward);
            });
        });
        relay
    }

    /// What the peer has sent.
    pub fn inward(&self) -> Vec<u8> {
        self.inward.lock().unwrap().clone()
    }

    /// What the gateway has sent.
    pub fn outward(&self) -> Vec<u8> {
        self.outward.lock().unwrap().clone()
    }
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, recording: &Recording) {
    to.set_nodelay(true).unwrap();
    let mut bytes = [0; 16 << 10];
    while let Ok(count @ 1..) = from.read(&mut bytes) {
        recording.lock().unwrap().extend_from_slice(&bytes[..count]);
        if to.write_all(&bytes[..count]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Write);
}
