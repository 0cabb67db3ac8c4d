//! A datagram is answered from the address that it was sent to.

use std::net::UdpSocket;
use std::time::Duration;

use fangate_gateway_io::DatagramSocket;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const PATIENCE: Duration = Duration::from_secs(30);

#[test]
fn an_answer_comes_from_the_address_that_was_asked() {
    let cases = [
        ("127.0.0.2:0", "127.0.0.2", "127.0.0.1:0"),
        ("0.0.0.0:0", "127.0.0.2", "127.0.0.1:0"),
        ("[::]:0", "127.0.0.2", "127.0.0.1:0"),
        ("[::]:0", "::1", "[::1]:0"),
        ("[::1]:0", "::1", "[::1]:0"),
    ];
    for (bound, asked, source) in cases {
        let socket = DatagramSocket::bind(bound.parse().unwrap(), false).unwrap();
        let mut server = DatagramSocket::new(socket).unwrap();
        let client = UdpSocket::bind(source).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        client.send_to(b"\0question", (asked, server.port())).unwrap();

        let patience = Timespec::try_from(PATIENCE).unwrap();
        poll(&mut [PollFd::new(&server, PollFlags::IN)], Some(&patience)).unwrap();
        let mut arrival = None;
        server.receive(|ends, _| arrival = Some(ends));
        server.send([(arrival.unwrap(), &b"answer"[..])]);

        let (length, from) = client.recv_from(&mut [0; 100]).unwrap();
        assert_eq!((length, from.ip().to_string()), (6, asked.into()), "bound to {bound}");
    }
}
