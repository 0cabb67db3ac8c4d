//! `/metrics`, `/healthz` and `/readyz`.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics_exporter_prometheus::PrometheusBuilder;

use crate::{Acceptor, Vitals};

const MAX_REQUEST_BYTES: usize = 8 << 10;
/// Requests are served one at a time, so this bounds how long a slow one holds up the next.
const REQUEST_TIME: Duration = Duration::from_secs(2);

/// A server, as its monitoring sees it.
pub trait Monitored: Send + Sync + 'static {
    /// Whether its threads move.
    fn vitals(&self) -> &Vitals;

    /// Why new players should go elsewhere, if they should.
    fn obstacle(&self) -> Option<&'static str>;

    /// Gives its values to the macros of `metrics`.
    fn record_metrics(&self);
}

/// Serves the three pages on a thread of its own.
pub fn serve_http(listener: OwnedFd, server: Arc<impl Monitored>) -> io::Result<Acceptor> {
    // A scraper that breaks off concerns nobody else.
    Acceptor::spawn("metrics", listener, move |socket| drop(answer(socket.into(), &*server)))
}

fn answer(mut stream: TcpStream, server: &impl Monitored) -> io::Result<()> {
    let stuck = || server.vitals().stuck().map(|thread| format!("the thread {thread} is stuck"));
    let verdict = |problem: Option<String>| match problem {
        Some(problem) => ("503 Service Unavailable", problem + "\n"),
        None => ("200 OK", "ok\n".into()),
    };
    let (status, body) = match requested_path(&mut stream)?.as_deref() {
        Some("/metrics") => ("200 OK", render(server)),
        Some("/healthz") => verdict(stuck()),
        Some("/readyz") => verdict(stuck().or_else(|| server.obstacle().map(Into::into))),
        Some(_) => ("404 Not Found", "Try /metrics, /healthz or /readyz\n".into()),
        None => ("400 Bad Request", "Expected a GET request\n".into()),
    };
    stream.set_write_timeout(Some(REQUEST_TIME))?;
    let head = "Content-Type: text/plain; version=0.0.4\r\nConnection: close";
    stream.write_all(
        format!("HTTP/1.1 {status}\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .as_bytes(),
    )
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
        server.record_metrics();
    });
    recorder.handle().render()
}

/// `None` unless it is a GET.
fn requested_path(stream: &mut TcpStream) -> io::Result<Option<String>> {
    let (mut bytes, mut length, started) = ([0; MAX_REQUEST_BYTES], 0, Instant::now());
    loop {
        stream.set_read_timeout(Some(REQUEST_TIME.saturating_sub(started.elapsed())))?;
        match stream.read(&mut bytes[length..])? {
            0 => return Ok(None),
            count => length += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match (request.parse(&bytes[..length]), request.method) {
            (Ok(httparse::Status::Partial), _) => {}
            (Ok(_), Some("GET")) => {
                return Ok(request.path.and_then(|path| path.split('?').next()).map(Into::into));
            }
            _ => return Ok(None),
        }
    }
}
