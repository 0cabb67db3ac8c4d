//! The counters of all threads, and the Prometheus endpoint that serves them.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use fangate_gateway_core::{Counter, Counters};
use fangate_wire::Reason;
use metrics_exporter_prometheus::PrometheusBuilder;

const MAX_REQUEST_BYTES: usize = 8 << 10;
/// Requests are served one at a time, so this bounds how long a slow one holds up the next.
const REQUEST_TIME: Duration = Duration::from_secs(2);

/// Each thread's last published counters.
pub(crate) struct Board(Vec<Mutex<Counters>>);

impl Board {
    pub(crate) fn new(threads: usize) -> Self {
        Self((0..threads).map(|_| Mutex::default()).collect())
    }

    /// A worker never waits for a scrape: it publishes again soon.
    pub(crate) fn publish(&self, thread: usize, counters: &Counters) {
        if let Ok(mut place) = self.0[thread].try_lock() {
            place.clone_from(counters);
        }
    }

    pub(crate) fn sum(&self, value: impl Fn(&Counters) -> u64) -> u64 {
        self.0
            .iter()
            .map(|place| value(&place.lock().unwrap_or_else(PoisonError::into_inner)))
            .sum()
    }

    fn render(&self) -> String {
        let recorder = PrometheusBuilder::new().build_recorder();
        metrics::with_local_recorder(&recorder, || {
            Counter::TABLE
                .iter()
                .for_each(|&(counter, name, help)| self.record(counter, name, help));
        });
        recorder.handle().render()
    }

    fn record(&self, counter: Counter, name: &'static str, help: &'static str) {
        if !name.ends_with("_total") {
            metrics::describe_gauge!(name, help);
            return metrics::gauge!(name).set(self.sum(|counters| counters[counter]) as f64);
        }
        metrics::describe_counter!(name, help);
        if !counter.is_split_by_reason() {
            return metrics::counter!(name).absolute(self.sum(|counters| counters[counter]));
        }
        for reason in Reason::ALL.iter().copied().chain(Reason::custom(0, false)) {
            let count = self.sum(|counters| counters.for_reason(counter, reason));
            metrics::counter!(name, "reason" => reason.name()).absolute(count);
        }
    }
}

/// Serves on a thread of its own, which ends at the first request after the board is gone.
pub(crate) fn serve(listener: TcpListener, board: &Arc<Board>) -> io::Result<()> {
    let board = Arc::downgrade(board);
    std::thread::Builder::new().name("metrics".into()).spawn(move || {
        for stream in listener.incoming() {
            match (stream, board.upgrade()) {
                (_, None) => return,
                // A scraper that breaks off concerns nobody else.
                (Ok(stream), Some(board)) => drop(answer(stream, &board)),
                // Trying again at once when descriptors have run out would spin.
                (Err(_), _) => std::thread::sleep(Duration::from_millis(100)),
            }
        }
    })?;
    Ok(())
}

fn answer(mut stream: TcpStream, board: &Board) -> io::Result<()> {
    let (status, body) = match requested_path(&mut stream)?.as_deref() {
        Some("/metrics") => ("200 OK", board.render()),
        Some(_) => ("404 Not Found", "Try /metrics\n".into()),
        None => ("400 Bad Request", "Expected a GET request\n".into()),
    };
    stream.set_write_timeout(Some(REQUEST_TIME))?;
    let head = "Content-Type: text/plain; version=0.0.4\r\nConnection: close";
    stream.write_all(
        format!("HTTP/1.1 {status}\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .as_bytes(),
    )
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
