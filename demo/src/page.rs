//! Serves the demo's playable page on loopback, and stands in for a login service.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fangate_bench::bots::is_bot_name;
use fangate_bench::gateway::Access;
use fangate_bench::map_client;
use fangate_bench::site::Site;
use fangate_map::messages::MAX_NAME_BYTES;

/// A browser opens about six connections, and may leave some of them silent.
const THREADS: usize = 16;
const MAX_REQUEST_BYTES: usize = 32 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(5);
const POLICY: &str =
    "default-src 'self'; connect-src 'self' ws://127.0.0.1:*; frame-ancestors 'none'";

macro_rules! files {
    ($($name:literal)*) => {
        &[
            ("/", include_str!("../page/index.html")),
            ("/protocol/js/fangate.js", include_str!("../../protocol/js/fangate.js")),
            $((concat!("/", $name), include_str!(concat!("../page/", $name)))),*
        ]
    };
}

const FILES: &[(&str, &str)] = files!(
    "background.js"
    "chat.js" "connection.js" "controls.js" "effects.js" "game.js" "ground.js" "guide.js" "hud.js"
    "icon.svg" "labels.js" "latency.js" "login.js" "main.js" "messages.js" "name.js" "paint.js"
    "player.js" "radar.js" "scene.js" "score.js" "speech.js" "sprites.js" "style.css"
);

/// What the page needs to get a player into the world.
pub(crate) struct Page {
    pub(crate) access: Access,
    pub(crate) websocket: SocketAddr,
    pub(crate) map: &'static str,
    /// Tells this run of the demo from an earlier one, whose characters are gone.
    pub(crate) run: u64,
}

struct Response {
    status: &'static str,
    content_type: &'static str,
    body: String,
}

impl Response {
    fn refusal(status: &'static str, cause: impl ToString) -> Self {
        Self { status, content_type: "text/plain", body: cause.to_string() }
    }
}

impl Page {
    /// Serves until the process ends, and gives the page's URL.
    pub(crate) fn serve(self, port: u16) -> Result<String> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| {
            format!("cannot serve the page on port {port}; choose another --port")
        })?;
        let url = format!("http://{}/", listener.local_addr()?);
        let shared = Arc::new((self, listener));
        for _ in 0..THREADS {
            let shared = shared.clone();
            thread::Builder::new().name("page".into()).spawn(move || shared.0.accept(&shared.1))?;
        }
        Ok(url)
    }

    fn accept(&self, listener: &TcpListener) {
        for stream in listener.incoming() {
            match stream {
                // A browser that breaks off concerns nobody else.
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
            if let Some(response) = self.respond(&bytes[..length]) {
                break response;
            }
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}; charset=utf-8\r\n\
             Content-Length: {}\r\nContent-Security-Policy: {POLICY}\r\n\
             X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n",
            body.len()
        );
        stream.set_write_timeout(Some(REQUEST_TIME))?;
        stream.write_all((head + &body).as_bytes())
    }

    /// `None` while the request is incomplete.
    fn respond(&self, bytes: &[u8]) -> Option<Response> {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        let body = match request.parse(bytes) {
            Ok(httparse::Status::Complete(length)) => &bytes[length..],
            Ok(httparse::Status::Partial) => return None,
            Err(error) => return Some(Response::refusal("400 Bad Request", error)),
        };
        let header = |name| {
            let header = request.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
            header.and_then(|it| str::from_utf8(it.value).ok()).unwrap_or_default()
        };
        // Another site could point a name of its own at loopback, and so read tokens.
        if !matches!(header("host").split(':').next(), Some("127.0.0.1" | "localhost")) {
            return Some(Response::refusal(
                "403 Forbidden",
                "Open this page as 127.0.0.1 or localhost.",
            ));
        }
        Some(match (request.method?, request.path?.split('?').next()?) {
            ("POST", "/login") => {
                self.log_in(body.get(..header("content-length").parse().unwrap_or(0))?)
            }
            ("GET", path) => file(path),
            _ => Response::refusal("405 Method Not Allowed", "Use GET."),
        })
    }

    fn log_in(&self, name: &[u8]) -> Response {
        let name = match check_name(name) {
            Ok(name) => name,
            Err(cause) => return Response::refusal("400 Bad Request", cause),
        };
        match self.access.token(&Site::claims(name, self.map)) {
            Ok(token) => {
                let login = serde_json::json!({
                    "gateway": format!("ws://{}", self.websocket),
                    "token": token,
                    "run": self.run.to_string(),
                });
                Response {
                    status: "200 OK",
                    content_type: "application/json",
                    body: login.to_string(),
                }
            }
            Err(error) => Response::refusal("500 Internal Server Error", error),
        }
    }
}

/// The error is shown beside the page's name field.
fn check_name(name: &[u8]) -> Result<&str, String> {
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
    // The newest login wins, so this would throw a bot out.
    if is_bot_name(name) {
        return Err("That name belongs to a bot. Choose another.".into());
    }
    Ok(name)
}

fn file(path: &str) -> Response {
    let module = path.strip_prefix("/protocol/js/");
    let module = map_client::MODULES.iter().find(|(name, _)| Some(*name) == module);
    let Some((_, text)) = module.or_else(|| FILES.iter().find(|(name, _)| *name == path)) else {
        return Response::refusal("404 Not Found", "The page is at /.");
    };
    let content_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/html",
    };
    Response { status: "200 OK", content_type, body: (*text).into() }
}
