//! `/metrics`, `/healthz` and `/readyz`.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use socket2::Socket;

use crate::acceptor::Timed;
use crate::{Acceptor, Histogram, Vitals};

const MAX_REQUEST_BYTES: usize = 8 << 10;
/// HAProxy's checks use OPTIONS unless they are told otherwise, and go by the status.
const METHODS: [&str; 3] = ["GET", "HEAD", "OPTIONS"];
const PROXY_V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
/// How long a peer has to send its request, and again to take its answer.
const REQUEST_TIME: Duration = Duration::from_secs(2);

/// A server, as its monitoring sees it.
pub trait Monitored: Send + Sync + 'static {
    /// The heartbeats of the server's threads.
    fn vitals(&self) -> &Vitals;

    /// Why new players should go elsewhere, if they should.
    fn obstacle(&self) -> Option<&'static str>;

    /// Records the server's current values through the macros of `metrics`.
    fn record_metrics(&self);

    /// The server's histograms, each with its name and its help text.
    fn histograms(&self) -> Vec<(&'static str, &'static str, Histogram)> {
        Vec::new()
    }

    /// Adds metrics that it formats itself to the end of the page.
    fn write_metrics(&self, _page: &mut String) {}
}

/// Serves the three pages, to each connection on a thread of its own.
pub fn serve_http(listener: OwnedFd, server: Arc<impl Monitored>) -> io::Result<Acceptor> {
    // An error affects only the scraper that caused it, so it is ignored.
    let serve = move |socket: Arc<Socket>| drop(answer(&socket, &*server));
    Acceptor::spawn("metrics", listener, Arc::default(), serve)
}

fn answer(socket: &Socket, server: &impl Monitored) -> io::Result<()> {
    let request = read_request(Timed::new(socket, REQUEST_TIME))?;
    let (status, body) = match &request {
        Some(Request { method, path }) if METHODS.contains(&&method[..]) => page(path, server),
        Some(_) => ("405 Method Not Allowed", "Expected GET, HEAD or OPTIONS\n".into()),
        None => ("400 Bad Request", "Expected an HTTP request\n".into()),
    };
    let mut response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4\r\nAllow: {}\r\n\
         Connection: close\r\nContent-Length: {}\r\n\r\n",
        METHODS.join(", "),
        body.len()
    );
    if request.is_none_or(|request| request.method != "HEAD") {
        response += &body;
    }
    Timed::new(socket, REQUEST_TIME).write_all(response.as_bytes())
}

/// Returns the status and the body of the page at `path`.
fn page(path: &str, server: &impl Monitored) -> (&'static str, String) {
    let stuck = || server.vitals().stuck().map(|thread| format!("the thread {thread} is stuck"));
    let verdict = |problem: Option<String>| match problem {
        Some(problem) => ("503 Service Unavailable", problem + "\n"),
        None => ("200 OK", "ok\n".into()),
    };
    match path {
        "/metrics" => ("200 OK", render(server)),
        "/healthz" => verdict(stuck()),
        "/readyz" => verdict(stuck().or_else(|| server.obstacle().map(Into::into))),
        _ => ("404 Not Found", "Try /metrics, /healthz or /readyz\n".into()),
    }
}

/// Threads count for themselves, so a recorder lasts for one scrape and needs no upkeep.
fn render(server: &impl Monitored) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        metrics::describe_gauge!("fangate_build_info", "Always 1, with the version as a label.");
        metrics::gauge!("fangate_build_info", "version" => env!("CARGO_PKG_VERSION")).set(1);
        metrics::describe_gauge!("fangate_ready", "1 while /readyz answers 200.");
        let is_ready = server.vitals().stuck().is_none() && server.obstacle().is_none();
        metrics::gauge!("fangate_ready").set(u8::from(is_ready));
        let suppressed = "fangate_suppressed_log_lines_total";
        metrics::describe_counter!(suppressed, "Log lines that the rate limit left out.");
        metrics::counter!(suppressed).absolute(fangate_config::suppressed_log_lines());
        let dropped = "fangate_dropped_log_lines_total";
        metrics::describe_counter!(dropped, "Log lines that standard error did not take in time.");
        metrics::counter!(dropped).absolute(fangate_config::dropped_log_lines());
        server.record_metrics();
    });
    let mut page = recorder.handle().render();
    for (name, help, histogram) in server.histograms() {
        histogram.write(&mut page, name, help).expect("a string takes everything");
    }
    server.write_metrics(&mut page);
    page
}

struct Request {
    method: String,
    /// The path, without its query.
    path: String,
}

/// Reads a request's head. Returns `None` if the bytes are not HTTP.
fn read_request(mut stream: impl Read) -> io::Result<Option<Request>> {
    let mut bytes = [0; MAX_REQUEST_BYTES];
    let mut length = 0;
    loop {
        match stream.read(&mut bytes[length..]) {
            Ok(0) => return Ok(None),
            Ok(count) => length += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        }
        let Some(http) = skip_proxy_header(&bytes[..length]) else { continue };
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match (request.parse(http), request.method, request.path) {
            (Ok(httparse::Status::Partial), ..) => {}
            (Ok(_), Some(method), Some(target)) => {
                let path = target.split_once('?').map_or(target, |(path, _)| path);
                return Ok(Some(Request { method: method.into(), path: path.into() }));
            }
            _ => return Ok(None),
        }
    }
}

/// What follows a PROXY header, if there is one. `None` while one may be incomplete.
///
/// A balancer that sends the header to players' ports sends it with its checks too. No page depends
/// on who asks, so anybody may send one.
fn skip_proxy_header(bytes: &[u8]) -> Option<&[u8]> {
    if bytes.starts_with(b"PROXY ") {
        let end = bytes.iter().position(|&byte| byte == b'\n')?;
        return Some(&bytes[end + 1..]);
    }
    if bytes.iter().zip(PROXY_V2_SIGNATURE).all(|(byte, expected)| byte == expected) {
        let (&[.., high, low], rest) = bytes.split_first_chunk::<16>()?;
        return rest.get(usize::from(u16::from_be_bytes([high, low]))..);
    }
    Some(bytes)
}
