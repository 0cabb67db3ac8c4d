//! Each limit turns away what is over it, with its own reason, and nothing else.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use fangate_wire::handshake::Reply;
use fangate_wire::link::FromBackend;
use fangate_wire::{LinkKey, Reason};

use crate::support::{Backend, BareClient, Gateway, Heard, Peer, eventually, fangate};

on_both_drivers!(
    clients_handshakes_and_links_are_limited,
    an_address_is_limited_as_the_proxy_reports_it,
    a_client_s_messages_bytes_and_channels_are_limited,
    a_link_key_can_be_limited_to_names,
    one_listener_serves_ipv6_and_ipv4,
    running_out_of_descriptors_neither_spins_nor_floods_the_log,
);

fn log_in(gateway: &Gateway, stream: TcpStream, user: &str) -> Result<BareClient, Reason> {
    BareClient::log_in_on(
        stream,
        &gateway.keys.public_key,
        &gateway.token(user, &[("world", "oman")]),
    )
}

fn await_closes(gateway: &Gateway, reason: Reason) {
    gateway.await_metric(&format!(r#"client_closes_total{{reason="{}"}}"#, reason.name()), 1..);
}

fn clients_handshakes_and_links_are_limited(io: &str) {
    let gateway = Gateway::start(io, "--max-clients 2 --max-handshakes 3 --max-links 1");
    let attempt = |user| log_in(&gateway, Peer::dial(gateway.address()), user);
    let (first, _second) = (attempt("a").unwrap(), attempt("b").unwrap());
    assert_eq!(attempt("c").err(), Some(Reason::GATEWAY_FULL));
    await_closes(&gateway, Reason::GATEWAY_FULL);
    drop(first);
    eventually("there is room again", || attempt("c").is_ok());

    let _loiterers = [(); 3].map(|()| Peer::dial(gateway.address()));
    assert_eq!(
        Peer::read_reply(&Peer::dial(gateway.address())),
        Reply::Refused(Reason::GATEWAY_FULL)
    );
    let _not_crowded_out = gateway.backend("oman");
    let second = Backend::link(gateway.backend_address(), &gateway.keys.link_key, "chat", false);
    assert_eq!(second.err(), Some(Reason::GATEWAY_FULL));
}

fn through_proxy(gateway: &Gateway, source: &str) -> TcpStream {
    let (family, address, port) = match source.parse().unwrap() {
        SocketAddr::V4(source) => (0x11, source.ip().octets().to_vec(), source.port()),
        SocketAddr::V6(source) => (0x21, source.ip().octets().to_vec(), source.port()),
    };
    let body = [&address[..], &address, &port.to_be_bytes(), &[0, 80], b"\x04\x00\x01x"].concat();
    let mut stream = Peer::dial(gateway.address());
    stream
        .write_all(
            &[b"\r\n\r\n\0\r\nQUIT\n\x21", &[family, 0, body.len() as u8][..], &body].concat(),
        )
        .unwrap();
    stream
}

fn an_address_is_limited_as_the_proxy_reports_it(io: &str) {
    let flags = "--proxy-protocol-from 127.0.0.1/32 --max-connections-per-address 2 --max-connection-rate-per-address 1";
    let gateway = Gateway::start(io, flags);
    let mut backend = gateway.backend("oman");
    let from = |source| log_in(&gateway, through_proxy(&gateway, source), source);
    let mut staying = Vec::new();
    for source in [
        "192.0.2.1:1",
        "192.0.2.1:2",
        "192.0.2.2:1",
        "[2001:db8::1]:1",
        "[2001:db8::2]:1",
        "[2001:db8:1::1]:1",
    ] {
        staying.push(from(source).unwrap());
        assert!(
            matches!(backend.next(), Heard::Attached { address, .. } if address.to_string() == source)
        );
    }
    assert_eq!(from("192.0.2.1:3").err(), Some(Reason::TOO_MANY_CONNECTIONS));
    assert_eq!(from("[2001:db8::3]:1").err(), Some(Reason::TOO_MANY_CONNECTIONS));
    assert_eq!(
        log_in(&gateway, Peer::dial(gateway.address()), "direct").err(),
        Some(Reason::PROTOCOL_ERROR)
    );
    assert!((0..1000).any(|_| from("192.0.2.9:1").err() == Some(Reason::RATE_LIMITED)));

    let untrusting = Gateway::start(io, "--proxy-protocol-from 192.0.2.0/24");
    assert_eq!(
        log_in(&untrusting, through_proxy(&untrusting, "192.0.2.1:1"), "a").err(),
        Some(Reason::PROTOCOL_ERROR)
    );
}

fn a_client_s_messages_bytes_and_channels_are_limited(io: &str) {
    let gateway = Gateway::start(
        io,
        "--max-message-rate 10 --max-byte-rate 1KiB --max-channels-per-client 3",
    );
    let mut backend = gateway.backend("oman");
    for (frames, setting) in [
        ([1, 0].repeat(100), "max_message_rate"),
        (BareClient::frame(0, 1, &[0; 60_000]), "max_byte_rate"),
    ] {
        let (mut client, handle) = gateway.bare_player("ann", &mut backend);
        client.try_write(&frames).unwrap();
        assert!(client.expect_close(Reason::RATE_LIMITED).contains(setting));
        assert_eq!(backend.next(), Heard::Detached(handle, Reason::RATE_LIMITED));
    }

    let (mut client, handle) = gateway.player("ann", &mut backend);
    let handles = [handle];
    let join = |name: &'static str| FromBackend::Join {
        channel: name.into(),
        handles: handles[..].into(),
    };
    backend.command(&[join("a"), join("b"), join("b")]);
    backend.round_trip(&mut client, 0, handle);
    backend.command(&[join("c")]);
    client.expect_close(Reason::TOO_MANY_CHANNELS);
    await_closes(&gateway, Reason::TOO_MANY_CHANNELS);
}

fn a_link_key_can_be_limited_to_names(io: &str) {
    let limited = LinkKey::generate().unwrap();
    let gateway = Gateway::start_with(fangate(), io, "", |folder| {
        std::fs::write(folder.join("maps.key"), limited.to_text()).unwrap();
        let (config, entry) = (
            folder.join("gateway.toml"),
            r#"["link.key", { file = "maps.key", backends = ["oman", "map-*"] }]"#,
        );
        std::fs::write(
            &config,
            std::fs::read_to_string(&config).unwrap().replace(r#"["link.key"]"#, entry),
        )
        .unwrap();
    });
    let link = |name| Backend::link(gateway.backend_address(), &limited, name, true).err();
    assert_eq!(["oman", "map-7"].map(link), [None; 2]);
    assert_eq!(["chat", "oman2"].map(link), [Some(Reason::NAME_NOT_ALLOWED); 2]);
    gateway.backend("chat");
}

fn one_listener_serves_ipv6_and_ipv4(io: &str) {
    // The mapped form of the IPv4 loopback stands in for the wildcard, which would open a port to the network.
    let gateway = Gateway::start(io, "--listen [::1]:0,[::ffff:127.0.0.1]:0");
    let mut backend = gateway.backend("oman");
    for address in [gateway.address(), ([127, 0, 0, 1], gateway.ready.listen[1].port()).into()] {
        let client = log_in(&gateway, Peer::dial(address), &address.to_string()).unwrap();
        let heard = std::iter::repeat_with(|| backend.next())
            .find(|heard| !matches!(heard, Heard::Detached(..)));
        assert!(
            matches!(heard, Some(Heard::Attached { address, .. }) if address == client.stream.local_addr().unwrap())
        );
    }
}

fn running_out_of_descriptors_neither_spins_nor_floods_the_log(io: &str) {
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 64 && exec "$0" "$@""#]).arg(fangate().get_program());
    let gateway = Gateway::start_with(limited, io, "--lane false", |_| {});
    let mut backend = gateway.backend("oman");
    let (mut bystander, handle) = gateway.player("bystander", &mut backend);

    // Clients are kept to their share, so only the backends' port can use up the rest.
    let flood: Vec<_> = (0..100).map(|_| Peer::dial(gateway.backend_address())).collect();
    eventually("the log says why", || gateway.process.log().contains("cannot accept"));
    gateway.assert_at_rest();
    backend.round_trip(&mut bystander, 0, handle);
    drop(flood);
    gateway.player("latecomer", &mut backend);

    let lines = gateway.process.log().matches("cannot accept").count() as u64;
    gateway.await_metric("accept_errors_total", lines + 1..);
}
