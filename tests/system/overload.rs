//! More clients come than there are descriptors for, or than the login pool can serve at once.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use fangate_wire::Reason;
use fangate_wire::handshake::Initiator;
use rustix::net::{RecvFlags, recv};
use rustix::process::Signal;

use crate::support::operator::{PATIENT, get};
use crate::support::{BareClient, Client, Gateway, Got, Peer, binary, eventually};

on_both_drivers!(clients_beyond_the_descriptors_are_told_and_lock_nobody_out);

fn clients_beyond_the_descriptors_are_told_and_lock_nobody_out(io: &str) {
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 200 && exec "$0" "$@""#, &binary()]);
    let gateway = Gateway::start_with(limited, io, PATIENT, |_| {});
    let mut first_map = gateway.backend("oman");
    let (mut bystander, handle) = gateway.player("bystander", &mut first_map);

    // They all connect at once, and those that are refused never hang up.
    let streams: Vec<_> = (0..300).map(|_| Peer::dial(gateway.address())).collect();
    let mut admitted = Vec::new();
    for (number, stream) in streams.iter().enumerate() {
        let token = gateway.token(&number.to_string(), &[]);
        match BareClient::log_in_on(stream.try_clone().unwrap(), &gateway.keys.public_key, &token) {
            Ok(client) => admitted.push(client),
            Err(reason) => assert_eq!(reason, Reason::GATEWAY_FULL),
        }
    }
    let room = admitted.len() as u64 + 1;
    assert!((100..200).contains(&room), "{room}");
    assert_eq!(gateway.metric("client_capacity"), room);
    let warning = format!("200 descriptors leaves room for {room} clients");
    eventually("it warned at start", || gateway.process.log().contains(&warning));

    let health = gateway.ready.metrics_listen.unwrap();
    let _silent: Vec<_> = (0..50).map(|_| Peer::dial(health)).collect();
    assert_eq!(get(health, "/healthz").0, 200);
    eventually("it says that it is full", || get(health, "/readyz").1.contains("descriptors"));
    assert_eq!(gateway.ctl_json("status")["clients"], room);
    gateway.ctl_json("reload");
    let _more_maps = ["basra", "chat", "guilds"].map(|name| gateway.backend(name));
    first_map.round_trip(&mut bystander, 0, handle);

    let _successor = gateway.upgrade();
    first_map.round_trip(&mut bystander, 0, handle);
    let refusal =
        BareClient::handshake(Peer::dial(gateway.address()), &gateway.keys.public_key).err();
    assert_eq!(refusal, Some(Reason::GATEWAY_FULL));

    drop((admitted, streams));
    eventually("there is room again", || get(health, "/readyz").0 == 200);
    let token = gateway.token("latecomer", &[]);
    let log_in = || Client::log_in(gateway.address(), &gateway.keys.public_key, &token);
    eventually("a latecomer gets in", || log_in().is_ok());
}

fn has_reply(stream: &TcpStream) -> bool {
    recv(stream, &mut [0], RecvFlags::DONTWAIT | RecvFlags::PEEK).is_ok()
}

#[test]
fn logins_that_have_begun_finish_before_a_storm_of_openings() {
    const STORM: usize = 6000;
    let gateway = Gateway::start("auto", "--login-threads 1");
    let key = gateway.keys.public_key;
    let mut begun: Vec<_> = (0..20)
        .map(|_| BareClient::handshake(Peer::dial(gateway.address()), &key).unwrap())
        .collect();
    let mut storm = Vec::new();
    // In steps, since the listener's backlog may be short.
    while storm.len() < STORM {
        storm.extend((0..1000).map(|_| Peer::dial(gateway.address())));
        gateway.await_metric("handshakes", (begun.len() + storm.len()) as u64..);
    }

    gateway.process.signal(Signal::STOP);
    let (_, opening) = Initiator::client(&key).unwrap();
    for stream in &mut storm {
        stream.write_all(&opening).unwrap();
    }
    for (number, client) in begun.iter_mut().enumerate() {
        client.try_write(&BareClient::hello(&gateway.token(&number.to_string(), &[]))).unwrap();
    }
    gateway.process.signal(Signal::CONT);
    for client in &mut begun {
        assert!(matches!(client.next(), Got::Welcome(_)));
    }
    gateway.process.signal(Signal::STOP);
    let answered = storm.iter().filter(|stream| has_reply(stream)).count();
    gateway.process.signal(Signal::CONT);
    assert!(answered < STORM * 3 / 4, "the tokens waited behind {answered} openings");
    eventually("the storm is served too", || storm.iter().rev().all(has_reply));
}
