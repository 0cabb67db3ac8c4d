//! A small HTTP server on loopback, for the pages and logins of `fangate demo` and `fangate dev`.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use fangate_bench::bots::is_bot_name;
use fangate_bench::map_client;
use fangate_map::messages::MAX_NAME_BYTES;

/// A browser opens about six connections, and may leave some of them silent.
const THREADS: usize = 16;
const MAX_REQUEST_BYTES: usize = 32 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(5);
/// The content type of a page.
pub const HTML: &str = "text/html; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

/// A whole request, whose `Host` and `Origin` are this server's.
pub struct Request<'a> {
    /// The method, such as `GET`.
    pub method: &'a str,
    /// The path, still percent-encoded and without the query.
    pub path: &'a str,
    /// What follows the `?`.
    pub query: &'a str,
    /// The body, with as many bytes as `Content-Length` says.
    pub body: &'a [u8],
    /// Whether the browser says that a page of another origin caused it, as a link or an image can.
    pub is_cross_origin: bool,
}

/// The answer to a [`Request`].
pub struct Response {
    /// The status code and its phrase, such as `200 OK`.
    pub status: &'static str,
    /// The value of `Content-Type`.
    pub content_type: &'static str,
    /// The bytes after the head.
    pub body: Vec<u8>,
}

impl Response {
    /// An error with its cause as plain text.
    pub fn refusal(status: &'static str, cause: impl ToString) -> Self {
        Self { status, content_type: TEXT, body: cause.to_string().into() }
    }

    /// A JSON document.
    pub fn json(value: &serde_json::Value) -> Self {
        Self::file(".json", value.to_string().into())
    }

    /// A file, whose type is that of the extension in `name`.
    pub fn file(name: &str, body: Vec<u8>) -> Self {
        let extension = name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
        let content_type = match extension.as_str() {
            "html" | "htm" => HTML,
            "js" | "mjs" => "text/javascript; charset=utf-8",
            "css" => "text/css; charset=utf-8",
            "json" | "map" | "gltf" => "application/json; charset=utf-8",
            "txt" => TEXT,
            "wasm" => "application/wasm",
            "svg" => "image/svg+xml",
            "png" => "image/png",
            "jpg" | "jpeg" => "image/jpeg",
            "gif" => "image/gif",
            "webp" => "image/webp",
            "ico" => "image/x-icon",
            "mp3" => "audio/mpeg",
            "ogg" => "audio/ogg",
            "wav" => "audio/wav",
            "mp4" => "video/mp4",
            "webm" => "video/webm",
            _ => "application/octet-stream",
        };
        Self { status: "200 OK", content_type, body }
    }
}

/// Serves until the process ends, on other threads, and returns the server's URL. `policy` is the
/// content security policy of every response.
pub fn serve(
    listener: TcpListener,
    policy: &'static str,
    respond: impl Fn(&Request<'_>) -> Response + Send + Sync + 'static,
) -> io::Result<String> {
    let url = format!("http://{}/", listener.local_addr()?);
    let server = Arc::new(Server { listener, policy, respond });
    for _ in 0..THREADS {
        let server = server.clone();
        thread::Builder::new().name("page".into()).spawn(move || server.accept())?;
    }
    Ok(url)
}

struct Server<F> {
    listener: TcpListener,
    policy: &'static str,
    respond: F,
}

impl<F: Fn(&Request<'_>) -> Response> Server<F> {
    fn accept(&self) {
        for stream in self.listener.incoming() {
            match stream {
                // An error affects only the browser that caused it, so it is ignored.
                Ok(stream) => drop(self.serve_request(stream)),
                Err(_) => thread::sleep(Duration::from_millis(100)),
            }
        }
    }

    fn serve_request(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut bytes = vec![0; MAX_REQUEST_BYTES];
        let mut length = 0;
        let started = Instant::now();
        let Response { status, content_type, body } = loop {
            stream.set_read_timeout(Some(REQUEST_TIME.saturating_sub(started.elapsed())))?;
            match stream.read(&mut bytes[length..])? {
                0 => {
                    break Response::refusal(
                        "400 Bad Request",
                        "The request is cut off or too long.",
                    );
                }
                count => length += count,
            }
            if let Some(response) = self.answer(&bytes[..length]) {
                break response;
            }
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
             Content-Security-Policy: {}\r\nCross-Origin-Resource-Policy: same-origin\r\n\
             X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n",
            body.len(),
            self.policy
        );
        stream.set_write_timeout(Some(REQUEST_TIME))?;
        stream.write_all(&[head.as_bytes(), &body].concat())
    }

    /// `None` while the request is incomplete.
    fn answer(&self, bytes: &[u8]) -> Option<Response> {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        let body = match request.parse(bytes) {
            Ok(httparse::Status::Complete(length)) => &bytes[length..],
            Ok(httparse::Status::Partial) => return None,
            Err(error) => return Some(Response::refusal("400 Bad Request", error)),
        };
        let header = |name| {
            let header = request.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
            header.map(|it| str::from_utf8(it.value).unwrap_or_default())
        };
        // Another site could point a name of its own at loopback, and so read tokens.
        let host = header("host").unwrap_or_default();
        if !matches!(host.split(':').next(), Some("127.0.0.1" | "localhost")) {
            return Some(Response::refusal(
                "403 Forbidden",
                "Open this page as 127.0.0.1 or localhost.",
            ));
        }
        if header("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Some(Response::refusal(
                "403 Forbidden",
                "Only this server's own pages may ask it.",
            ));
        }
        let target = request.path?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let body_bytes = header("content-length").and_then(|it| it.parse().ok()).unwrap_or(0);
        Some((self.respond)(&Request {
            method: request.method?,
            path,
            query,
            body: body.get(..body_bytes)?,
            is_cross_origin: !matches!(
                header("sec-fetch-site"),
                None | Some("same-origin" | "none")
            ),
        }))
    }
}

/// The text of the JavaScript SDK's file of this name.
pub fn sdk_module(name: &str) -> Option<&'static str> {
    let client = ("fangate.js", include_str!("../../protocol/js/fangate.js"));
    let mut modules = map_client::MODULES.iter().copied().chain([client]);
    modules.find(|(known, _)| *known == name).map(|(_, text)| text)
}

/// The name that a player has typed, trimmed. The error is fit to show beside the field.
pub fn check_name(name: &[u8]) -> Result<&str, String> {
    let name = str::from_utf8(name).map_err(|_| "A name must be UTF-8 text.")?.trim();
    if name.is_empty() {
        return Err("A name needs something besides spaces.".into());
    }
    if name.contains(char::is_control) {
        return Err("A name cannot have tabs, line breaks or other control characters.".into());
    }
    if name.len() > MAX_NAME_BYTES {
        let fitting = name[..name.floor_char_boundary(MAX_NAME_BYTES)].chars().count();
        return Err(format!(
            "That name is too long. Its first {fitting} characters fit a name's {MAX_NAME_BYTES} bytes."
        ));
    }
    // A user's newest login replaces the earlier one, so a bot's name would disconnect that bot.
    if is_bot_name(name) {
        return Err("That name belongs to a bot. Choose another.".into());
    }
    Ok(name)
}
