//! The HTTP request that opens a WebSocket, and its answer.

use std::net::{IpAddr, SocketAddr};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use fangate_wire::Reason;
use httparse::{EMPTY_HEADER, Request, Status};

use crate::DetailedReason;

const SUBPROTOCOL: &str = "fangate.v1";
const ACCEPT_SALT: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
/// Browsers send the site's cookies along, so this is generous.
const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;

/// An HTTP error to answer with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rejection {
    /// The HTTP status code and its phrase, such as `400 Bad Request`.
    pub status: &'static str,
    /// The reason, which is counted in the metrics and written in the response's body.
    pub refusal: DetailedReason,
}

impl Rejection {
    fn new(status: &'static str, detail: &str) -> Self {
        Self { status, refusal: DetailedReason::new(Reason::PROTOCOL_ERROR, detail) }
    }

    /// The HTTP status for a connection that is refused before its request is read.
    pub(crate) fn status_for(reason: Reason) -> &'static str {
        match reason {
            Reason::RATE_LIMITED | Reason::TOO_MANY_CONNECTIONS => "429 Too Many Requests",
            Reason::HANDSHAKE_TIMEOUT => "408 Request Timeout",
            _ if reason.should_retry() => "503 Service Unavailable",
            _ => "400 Bad Request",
        }
    }

    pub(crate) fn response(status: &str, reason: Reason, detail: &str) -> Vec<u8> {
        let body = format!("{reason} {detail}\n");
        let head = "Connection: close\r\nAllow: GET\r\nSec-WebSocket-Version: 13\r\nContent-Type: text/plain";
        format!("HTTP/1.1 {status}\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .into()
    }
}

/// An accepted request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Upgrade {
    /// The length of the request, in bytes.
    pub length: usize,
    /// The HTTP response that completes the upgrade.
    pub response: String,
    /// The last address in `X-Forwarded-For`, which is the one that the nearest proxy has added.
    pub forwarded_for: Option<IpAddr>,
}

impl Upgrade {
    /// Reads the request at the front of `bytes`. Returns `None` if it is incomplete.
    pub fn decode(bytes: &[u8], origins: &[String]) -> Result<Option<Self>, Rejection> {
        let too_large =
            || Rejection::new("431 Request Header Fields Too Large", "the request is too large");
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut request = Request::new(&mut headers);
        let length = match request.parse(&bytes[..bytes.len().min(MAX_REQUEST_BYTES)]) {
            Ok(Status::Complete(length)) => length,
            Ok(Status::Partial) if bytes.len() < MAX_REQUEST_BYTES => return Ok(None),
            Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => return Err(too_large()),
            Err(_) => return Err(Rejection::new("400 Bad Request", "this is not an HTTP request")),
        };
        let key = check(&request, origins)?;
        let accept = BASE64_STANDARD
            .encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, [key, ACCEPT_SALT].concat().as_bytes()));
        let response = format!(
            "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
             Sec-WebSocket-Accept: {accept}\r\nSec-WebSocket-Protocol: {SUBPROTOCOL}\r\n\r\n"
        );
        Ok(Some(Self { length, response, forwarded_for: forwarded_for(&request) }))
    }
}

fn forwarded_for(request: &Request<'_, '_>) -> Option<IpAddr> {
    let header =
        request.headers.iter().rfind(|it| it.name.eq_ignore_ascii_case("x-forwarded-for"))?;
    // The browser may have written the earlier entries itself, so they are not trusted or parsed.
    let last = header.value.rsplit(|&byte| byte == b',').next()?;
    let last = str::from_utf8(last).ok()?.trim();
    // Some proxies add the port.
    last.parse().or_else(|_| last.parse().map(|address: SocketAddr| address.ip())).ok()
}

/// Checks an upgrade request, and returns its `Sec-WebSocket-Key`.
fn check<'a>(request: &Request<'_, 'a>, origins: &[String]) -> Result<&'a str, Rejection> {
    let values = |name: &'static str| {
        let headers =
            request.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        headers.map(|header| str::from_utf8(header.value).unwrap_or("").trim())
    };
    let lists = |name, word: &str| {
        values(name)
            .flat_map(|list| list.split(','))
            .any(|item| item.trim().eq_ignore_ascii_case(word))
    };
    let demand = |holds: bool, status, detail| {
        if holds { Ok(()) } else { Err(Rejection::new(status, detail)) }
    };

    demand(request.method == Some("GET"), "405 Method Not Allowed", "a WebSocket opens with GET")?;
    demand(
        request.version == Some(1) && values("host").count() == 1,
        "400 Bad Request",
        "HTTP/1.1 and a Host are needed",
    )?;
    demand(
        lists("upgrade", "websocket") && lists("connection", "upgrade"),
        "426 Upgrade Required",
        "this port serves only WebSocket",
    )?;
    demand(
        lists("sec-websocket-version", "13"),
        "426 Upgrade Required",
        "the WebSocket version must be 13",
    )?;
    demand(
        values("origin").all(|origin| is_allowed(origin, origins)),
        "403 Forbidden",
        "the origin is not in websocket_origins",
    )?;
    demand(
        lists("sec-websocket-protocol", SUBPROTOCOL),
        "400 Bad Request",
        "ask for the subprotocol fangate.v1",
    )?;
    values("sec-websocket-key")
        .find(|key| BASE64_STANDARD.decode(key).is_ok_and(|nonce| nonce.len() == 16))
        .ok_or_else(|| {
            Rejection::new("400 Bad Request", "Sec-WebSocket-Key must be 16 bytes in base64")
        })
}

/// Whether a page from `origin` may connect. If `origins` is empty, only pages on loopback may.
fn is_allowed(origin: &str, origins: &[String]) -> bool {
    if !origins.is_empty() {
        return origins.iter().any(|allowed| {
            allowed == "*" || allowed.trim_end_matches('/').eq_ignore_ascii_case(origin)
        });
    }
    let authority = origin.split_once("://").map_or("", |(_, authority)| authority);
    let host = match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => authority.split(':').next(),
    };
    host.is_some_and(|host| {
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
