//! A real NATS server, and a client that speaks its text protocol as any language could.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use super::{Gateway, PATIENCE, Peer, Process, eventually};

pub struct Nats {
    /// An address of its own, so that it can come back there while other tests run.
    pub address: SocketAddr,
    pub process: Option<(Process, TempDir)>,
    config: String,
}

impl Nats {
    pub fn start() -> Self {
        Self::start_at(Self::free_address(), "")
    }

    pub fn free_address() -> SocketAddr {
        ([127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255)], 14222).into()
    }

    pub fn start_at(address: SocketAddr, config: &str) -> Self {
        let mut nats = Self { address, process: None, config: config.into() };
        nats.restart_empty();
        nats
    }

    /// Three servers of one cluster.
    pub fn cluster() -> [Self; 3] {
        let addresses = [(); 3].map(|()| Self::free_address());
        let routes = addresses.map(|address| format!("nats://{}:16222", address.ip()));
        addresses.map(|address| {
            let (name, ip) = (Self::name_at(address), address.ip());
            let cluster = format!("name: game, listen: \"{ip}:16222\", routes: {routes:?}");
            Self::start_at(address, &format!("server_name: {name:?}\ncluster {{ {cluster} }}"))
        })
    }

    fn name_at(address: SocketAddr) -> String {
        format!("at-{}", fangate_cluster::escape(&address.to_string()))
    }

    /// Whether it leads the stream that `info` describes.
    pub fn leads(&self, info: &Value) -> bool {
        info["cluster"]["leader"] == Self::name_at(self.address)
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn restart_empty(&mut self) {
        self.kill();
        self.launch(TempDir::new().unwrap());
    }

    /// With its files, from which a clustered server learns what streams it had.
    pub fn restart(&mut self) {
        let (process, folder) = self.process.take().unwrap();
        drop(process);
        self.launch(folder);
    }

    fn launch(&mut self, folder: TempDir) {
        std::fs::write(folder.path().join("nats.conf"), &self.config).unwrap();
        let mut command = Command::new("nats-server");
        command.args(["-js", "-a", &self.address.ip().to_string()]);
        command.args(["-p", &self.address.port().to_string(), "-c", "nats.conf", "-sd", "."]);
        let process = Process::spawn(command.current_dir(folder.path()));
        eventually("NATS is ready", || process.log().contains("Server is ready"));
        self.process = Some((process, folder));
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.address)
    }

    /// A slow machine must not make a login go ahead unchecked.
    pub fn flags(&self) -> String {
        format!("--nats-url {} --nats-timeout 1m", self.url())
    }

    /// Gateways with the same keys, each announced.
    pub fn gateways<const N: usize>(&self, io: &str) -> [Gateway; N] {
        let mut gateways = vec![Gateway::start(io, &self.flags())];
        (1..N).for_each(|_| gateways.push(gateways[0].sibling(&self.flags())));
        gateways.iter().for_each(|gateway| gateway.await_metric("nats_down", ..1));
        gateways.try_into().ok().unwrap()
    }

    pub fn client(&self) -> NatsClient {
        NatsClient::connect(self.address, r#"{"verbose":false}"#)
    }
}

pub struct NatsClient {
    stream: BufReader<TcpStream>,
    pub inbox: String,
}

impl NatsClient {
    pub fn connect(address: SocketAddr, options: &str) -> Self {
        let inbox = format!("_INBOX.{}", fastrand::u64(..));
        let mut client = Self { stream: BufReader::new(Peer::dial(address)), inbox: inbox.clone() };
        client.write(format!("CONNECT {options}\r\n").as_bytes());
        client.subscribe(&inbox);
        client
    }

    fn write(&mut self, bytes: &[u8]) {
        self.stream.get_mut().write_all(bytes).unwrap();
    }

    /// Returns once the server has it.
    pub fn subscribe(&mut self, subject: &str) {
        self.write(format!("SUB {subject} {}\r\nPING\r\n", fastrand::u32(..)).as_bytes());
        while self.line() != "PONG" {}
    }

    /// `subject` may be followed by a space and a reply subject.
    pub fn publish(&mut self, subject: &str, payload: &[u8]) {
        self.write(
            &[format!("PUB {subject} {}\r\n", payload.len()).as_bytes(), payload, b"\r\n"].concat(),
        );
    }

    /// Gives the first answer. [`Self::next`] gives any others.
    pub fn request(&mut self, subject: &str, payload: &[u8]) -> Value {
        self.publish(&format!("{subject} {}", self.inbox), payload);
        self.next().1
    }

    /// Sends an empty request, and gives up on it after `patience`.
    pub fn try_request(mut self, subject: &str, patience: Duration) -> Option<Value> {
        self.publish(&format!("{subject} {}", self.inbox), b"");
        self.stream.get_ref().set_read_timeout(Some(patience)).unwrap();
        let mut lines = self.stream.lines().map_while(Result::ok);
        lines.find(|line| line.starts_with("MSG"))?;
        serde_json::from_str(&lines.next()?).ok()
    }

    /// What NATS says of a bucket's stream.
    pub fn info(&mut self, bucket: &str) -> Value {
        self.request(&format!("$JS.API.STREAM.INFO.KV_{bucket}"), b"")
    }

    /// Writes `value` to a key `count` times.
    pub fn churn(&mut self, bucket: &str, value: &[u8], count: usize) {
        for _ in 0..count {
            let answer = self.request(&format!("$KV.{bucket}.churn"), value);
            assert!(answer["seq"].as_u64() > Some(0), "{answer}");
        }
    }

    /// A key's value, or null.
    pub fn get(&mut self, bucket: &str, key: &str) -> Value {
        use base64::prelude::*;
        let wanted = serde_json::json!({ "last_by_subj": format!("$KV.{bucket}.{key}") });
        let subject = format!("$JS.API.STREAM.MSG.GET.KV_{bucket}");
        let answer = self.request(&subject, wanted.to_string().as_bytes());
        let value = BASE64_STANDARD.decode(answer["message"]["data"].as_str().unwrap_or_default());
        serde_json::from_slice(&value.unwrap()).unwrap_or_default()
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(
            self.stream.read_line(&mut line).unwrap() > 0 && !line.starts_with("-ERR"),
            "{line}"
        );
        if line.starts_with("PING") {
            self.write(b"PONG\r\n");
        }
        line.trim_end().into()
    }

    /// Skips to a consumer's next request for flow control, and gives the subject for the answer.
    pub fn next_flow_control(&mut self) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            assert!(Instant::now() < deadline, "no request for flow control arrived");
            if let Some(reply) = self.line().split(' ').find(|word| word.starts_with("$JS.FC.")) {
                return reply.into();
            }
        }
    }

    /// The next message's subject and JSON.
    pub fn next(&mut self) -> (String, Value) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            assert!(Instant::now() < deadline, "nothing but pings arrived");
            if let ["MSG", subject, .., length] = self.line().split(' ').collect::<Vec<_>>()[..] {
                let mut payload = vec![0; length.parse::<usize>().unwrap() + 2];
                self.stream.read_exact(&mut payload).unwrap();
                return (subject.into(), serde_json::from_slice(&payload).unwrap());
            }
        }
    }
}
