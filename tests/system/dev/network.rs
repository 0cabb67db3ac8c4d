//! `--latency` and `--loss`. The times here are lower bounds, which a busy machine cannot break.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::Project;
use crate::support::eventually;
use crate::support::operator::{ctl, printed};

const LATENCY: Duration = Duration::from_millis(120);

#[test]
fn browsers_and_native_clients_play_through_latency_and_loss() {
    let project = Project::new();
    let dev = project.start("--latency 120ms --loss 5%");
    let url = dev.login("user=bob")["url"].as_str().unwrap().to_owned();
    let mut browser = TcpStream::connect(url.strip_prefix("ws://").unwrap()).unwrap();
    let asked = Instant::now();
    let request = format!(
        "GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Origin: http://{}\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: fangate.v1\r\n\r\n",
        dev.address()
    );
    browser.write_all(request.as_bytes()).unwrap();
    let status = BufReader::new(browser).lines().next().unwrap().unwrap();
    assert!(status.starts_with("HTTP/1.1 101") && asked.elapsed() >= LATENCY, "{status}");

    let mut ada = dev.play("user=ada");
    eventually("the lane is up through the relay", || {
        ada.ping();
        let clients = printed(ctl(&project.path(".fangate/gateway.sock"), "clients ada --json"));
        clients.contains("\"udp\"")
    });
    for _ in 0..10 {
        let asked = Instant::now();
        ada.ping();
        assert!(asked.elapsed() >= LATENCY);
    }
    dev.stop();
}
