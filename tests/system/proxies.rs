//! The real HAProxy and nginx in front of two gateways, all configured by the manual's own text.

use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use fangate_gateway::{Claims, Ready, Starter};
use rustix::process::Signal;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::support::operator::get;
use crate::support::{
    Backend, BareClient, Got, Heard, PATIENCE, Process, eventually, fangate, write_starter,
};

const PAGE: &str = include_str!("../../docs/operations/balancers.md");
const BALANCER: &str = "10.0.0.1";
const GATEWAYS: [&str; 2] = ["10.0.0.21", "10.0.0.22"];
const PLAYER: &str = "192.0.2.7";

/// The page's whole file in this language. Its shorter blocks are single lines to add elsewhere.
fn block(language: &str) -> &'static str {
    let opening = format!("```{language}\n");
    let starts = PAGE.split(opening.as_str()).skip(1);
    let blocks = starts.map(|rest| rest.split_once("```").unwrap().0);
    blocks.max_by_key(|block| block.len()).unwrap()
}

fn unpacked(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("FANGATE_PROXIES").expect("run .ci/proxies")).join(path)
}

fn ip(arguments: &str) -> String {
    let output = Command::new("ip").args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn lay_out_network() {
    assert_eq!(ip("address show up"), "", "this needs a new network namespace; run .ci/proxies");
    ip("link set lo up");
    ip(&format!("address add {BALANCER}/32 dev lo"));
    // The gateways' hosts are reached from the balancer's address.
    ip(&format!("route add local 10.0.0.16/28 dev lo src {BALANCER}"));
    ip(&format!("address add {PLAYER}/32 dev lo"));
}

struct Site {
    gateways: [(Process, Ready); 2],
    keys: Starter,
    tls: Arc<ClientConfig>,
    folder: TempDir,
}

impl Site {
    fn new() -> Self {
        lay_out_network();
        let folder = TempDir::new().unwrap();
        let keys = write_starter(&folder.path().join("keys"));
        let identity = rcgen::generate_simple_self_signed(["play.example.com".into()]).unwrap();
        std::fs::write(folder.path().join("keys/fullchain.pem"), identity.cert.pem()).unwrap();
        let private = identity.signing_key.serialize_pem();
        std::fs::write(folder.path().join("keys/privkey.pem"), private).unwrap();
        let gateways = GATEWAYS.map(|address| {
            let config = folder.path().join(format!("{address}.toml"));
            std::fs::write(&config, block("toml").replace(GATEWAYS[0], address)).unwrap();
            // Bare peers send no heartbeats.
            let flags = "gateway --secret-keys keys/gateway.key --link-keys keys/link.key \
                --token-keys keys/token.key --link-timeout 5m --idle-timeout 5m --drain-timeout 5m";
            let mut command = fangate();
            command.current_dir(&folder).args(flags.split(' ')).arg("--config").arg(config);
            let mut process = Process::spawn(&mut command);
            let ready = serde_json::from_str(&process.read_line()).expect("it did not start");
            (process, ready)
        });
        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone()).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        Self { gateways, keys, tls: tls.into(), folder }
    }

    fn write_config(&self, language: &str) -> PathBuf {
        let path = self.folder.path().join(format!("{language}.conf"));
        std::fs::write(&path, block(language)).unwrap();
        path
    }

    /// Links a backend, and waits until that gateway is ready.
    fn backend(&self, gateway: usize) -> Backend {
        let (_, ready) = &self.gateways[gateway];
        let backend = Backend::link(ready.backend_listen[0], &self.keys.link_key, "oman", false);
        eventually("it is ready", || get(ready.metrics_listen.unwrap(), "/readyz").0 == 200);
        backend.unwrap()
    }

    fn token(&self) -> String {
        let claims = Claims::new(&fastrand::u64(..).to_string(), [("world", "oman")]);
        self.keys.minter.mint(&claims, Duration::from_secs(3600)).unwrap()
    }

    /// A native client that must come out at `backend`, with its own address. Gives its handle too.
    fn native(&self, backend: &mut Backend) -> (BareClient, u64) {
        let stream = dial(7400);
        let address = stream.local_addr().unwrap();
        let mut client =
            BareClient::log_in_on(stream, &self.keys.public_key, &self.token()).unwrap();
        let handle = expect_attached(backend, address);
        backend.round_trip(&mut client, 0, handle);
        (client, handle)
    }

    /// A browser, likewise.
    fn browser(&self, backend: &mut Backend) -> impl Read + use<> {
        let socket = dial(443);
        let address = socket.local_addr().unwrap();
        let name = "play.example.com".try_into().unwrap();
        let session = ClientConnection::new(self.tls.clone(), name).unwrap();
        let mut stream = StreamOwned::new(session, socket);
        let request = "GET / HTTP/1.1\r\nHost: play.example.com\r\nUpgrade: websocket\r\n\
            Connection: Upgrade\r\nOrigin: https://play.example.com\r\n\
            Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\
            Sec-WebSocket-Protocol: fangate.v1\r\n\r\n";
        let hello = BareClient::hello(&self.token());
        // One binary frame with a 16-bit length, and a mask of zeros.
        let length = (hello.len() as u16).to_be_bytes();
        let bytes = [request.as_bytes(), &[0x82, 0xfe], &length, &[0; 4], &hello].concat();
        stream.write_all(&bytes).unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 101");
        expect_attached(backend, address);
        stream
    }
}

/// From the player's address to the balancer, once that listens.
fn dial(port: u16) -> TcpStream {
    let at = |host: &str, port| SocketAddr::new(host.parse::<IpAddr>().unwrap(), port).into();
    let mut stream = None;
    eventually("the balancer listens", || {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&at(PLAYER, 0)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        stream = socket.connect(&at(BALANCER, port)).ok().map(|()| socket.into());
        stream.is_some()
    });
    stream.unwrap()
}

#[track_caller]
fn expect_attached(backend: &mut Backend, expected: SocketAddr) -> u64 {
    match backend.next() {
        Heard::Attached { handle, address, .. } if address == expected => handle,
        other => panic!("expected a client from {expected}, heard {other:?}"),
    }
}

#[test]
#[ignore = "needs HAProxy and a network namespace; .ci/proxies runs it"]
fn haproxy_follows_readiness_and_passes_addresses_on() {
    let site = Site::new();
    let mut first = site.backend(0);
    let mut command = Command::new(unpacked("usr/sbin/haproxy"));
    let haproxy = Process::spawn(command.args(["-db", "-f"]).arg(site.write_config("haproxy")));
    let await_verdict = |server: &str, verdict: &str| {
        for service in ["native", "browsers"] {
            let start = format!("Server {service}/{server} is {verdict}");
            eventually(&start, || haproxy.log().contains(&start));
        }
    };
    await_verdict("two", "DOWN, reason: Layer7 wrong status, code: 503");
    let mut natives: Vec<_> = (0..3).map(|_| site.native(&mut first)).collect();
    let _browsers: Vec<_> = (0..3).map(|_| site.browser(&mut first)).collect();

    let mut second = site.backend(1);
    await_verdict("two", "UP");
    site.gateways[0].0.signal(Signal::TERM);
    await_verdict("one", "DOWN");
    let _latecomers = (site.native(&mut second), site.browser(&mut second));
    let (client, handle) = &mut natives[0];
    assert_eq!((client.next(), first.next()), (Got::GoAway, Heard::GoAway));
    first.round_trip(client, 0, *handle);
}

#[test]
#[ignore = "needs nginx and a network namespace; .ci/proxies runs it"]
fn nginx_passes_addresses_on_and_avoids_a_draining_gateway() {
    let site = Site::new();
    let [mut first, mut second] = [0, 1].map(|gateway| site.backend(gateway));
    let prefix = site.folder.path();
    std::os::unix::fs::symlink(unpacked("usr/lib/nginx/modules"), prefix.join("modules")).unwrap();
    let mut command = Command::new(unpacked("usr/sbin/nginx"));
    // One process in the foreground, which ends with the test.
    command.args(["-e", "stderr", "-g", "daemon off; master_process off; pid nginx.pid;", "-p"]);
    let _nginx = Process::spawn(command.arg(prefix).arg("-c").arg(site.write_config("nginx")));
    let (mut client, handle) = site.native(&mut first);
    let _others = (site.native(&mut second), site.browser(&mut first), site.browser(&mut second));

    let (process, ready) = &site.gateways[0];
    process.signal(Signal::TERM);
    for address in [ready.listen[0], ready.websocket_listen[0]] {
        eventually("it stops listening", || TcpStream::connect(address).is_err());
    }
    let _latecomers: Vec<_> =
        (0..2).map(|_| (site.native(&mut second), site.browser(&mut second))).collect();
    assert_eq!((client.next(), first.next()), (Got::GoAway, Heard::GoAway));
    first.round_trip(&mut client, 0, handle);
}
