//! Serves the project's `web/` and the JavaScript SDK, and stands in for a login service.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fangate_bench::site::Site;
use fangate_demo::web::{self, Request, Response};
use fangate_gateway::Minter;
use fangate_wire::PublicKey;
use serde_json::{Map, Value, json};

use super::gateway::{Entrances, Gateway};
use super::project::WEB;

/// The page is the studio's, and may load what it likes.
const POLICY: &str = "frame-ancestors 'self'";
const TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// A file is sent from memory.
const MAX_FILE_BYTES: u64 = 1 << 30;

pub struct Page {
    minter: Minter,
    public_key: PublicKey,
    entrances: Entrances,
    /// Where tokens lead, once the game has started.
    map: Mutex<Option<String>>,
    /// Changes whenever open pages should load again. Each run starts at a random one.
    version: AtomicU64,
}

impl Page {
    pub fn new(gateway: &Gateway, entrances: Entrances) -> Self {
        Self {
            minter: gateway.minter.clone(),
            public_key: gateway.public_key,
            entrances,
            map: Mutex::new(None),
            version: fastrand::u64(..).into(),
        }
    }

    /// Serves until the process ends, and returns the page's URL.
    pub fn serve(self: Arc<Self>, listener: TcpListener) -> io::Result<String> {
        web::serve(listener, POLICY, move |request| self.respond(request))
    }

    pub fn native_address(&self) -> SocketAddr {
        self.entrances.native
    }

    /// Makes logins lead to this map. If they led to another map or to none, open pages load again.
    pub fn lead_to(&self, map: &str) {
        let before = self.map.lock().unwrap_or_else(PoisonError::into_inner).replace(map.into());
        if before.as_deref() != Some(map) {
            self.note_change();
        }
    }

    /// Makes open pages load again.
    pub fn note_change(&self) {
        self.version.fetch_add(1, Ordering::Relaxed);
    }

    fn respond(&self, request: &Request<'_>) -> Response {
        let version = self.version.load(Ordering::Relaxed);
        let module = request.path.strip_prefix("/fangate/").and_then(web::sdk_module);
        match request.path {
            _ if request.method != "GET" => Response::refusal("405 Method Not Allowed", "Use GET."),
            "/login" if request.is_cross_origin => {
                Response::refusal("403 Forbidden", "Only this server's own pages may log in.")
            }
            "/login" => self.log_in(request.query),
            "/fangate/version" => Response::json(&version.to_string().into()),
            "/fangate/reload.js" => Response::file(request.path, include_str!("reload.js").into()),
            path if let Some(text) = module => Response::file(path, text.into()),
            path => {
                let mut response = file(Path::new(WEB), path);
                if response.content_type == web::HTML {
                    let source = format!("/fangate/reload.js?version={version}");
                    let script = format!("<script type=\"module\" src=\"{source}\"></script>\n");
                    response.body.extend(script.bytes());
                }
                response
            }
        }
    }

    /// Each field of the query but `user` goes into the token's `data`.
    fn log_in(&self, query: &str) -> Response {
        let fields = url::form_urlencoded::parse(query.as_bytes());
        let mut data = Map::from_iter(fields.map(|(key, value)| (key.into(), value.into())));
        let Some(Value::String(user)) = data.remove("user") else {
            return Response::refusal("400 Bad Request", "Ask for /login?user=NAME.");
        };
        let user = match web::check_name(user.as_bytes()) {
            Ok(user) => user,
            Err(cause) => return Response::refusal("400 Bad Request", cause),
        };
        let Some(map) = self.map.lock().unwrap_or_else(PoisonError::into_inner).clone() else {
            let cause = "The game has not started yet. See the terminal of `fangate dev`.";
            return Response::refusal("503 Service Unavailable", cause);
        };
        let mut claims = Site::claims(user, &map);
        claims.data = (!data.is_empty()).then_some(data.into());
        match self.minter.mint(&claims, TOKEN_LIFETIME) {
            Ok(token) => Response::json(&json!({
                "url": format!("ws://{}", self.entrances.websocket),
                "token": token,
                "address": self.entrances.native,
                "public_key": self.public_key.to_text(),
            })),
            Err(error) => Response::refusal("500 Internal Server Error", error),
        }
    }
}

fn file(folder: &Path, url_path: &str) -> Response {
    let read = |path: PathBuf| Ok(Response::file(&path.to_string_lossy(), std::fs::read(&path)?));
    find(folder, url_path).and_then(read).unwrap_or_else(|error: io::Error| {
        Response::refusal("404 Not Found", format!("{WEB}{url_path} is not served: {error}"))
    })
}

/// The file that a URL's path names. Neither `..` nor a link leads out of `folder`, and hidden
/// files, such as `.env`, stay hidden.
fn find(folder: &Path, url_path: &str) -> io::Result<PathBuf> {
    let refuse = |cause| Err(io::Error::new(ErrorKind::PermissionDenied, cause));
    let decoded = Vec::from_iter(percent_encoding::percent_decode_str(url_path));
    let folder = folder.canonicalize()?;
    let mut path = folder.clone();
    for name in decoded.split(|byte| *byte == b'/').filter(|name| !name.is_empty()) {
        if name.starts_with(b".") {
            return refuse("a name in it starts with a dot");
        }
        path.push(OsStr::from_bytes(name));
    }
    if path.is_dir() {
        path.push("index.html");
    }
    let path = path.canonicalize()?;
    if !path.starts_with(&folder) {
        return refuse("a link leads out of the folder");
    }
    let facts = path.metadata()?;
    if !facts.is_file() || facts.len() > MAX_FILE_BYTES {
        return refuse("it is no plain file of at most 1 GiB");
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PIECES: &str = r"(/|/|\.\.|\.|%2e|%2f|%5c|%00|%ff|%|a|a|out|secret|web|\PC){0,8}";

    proptest! {
        #[test]
        fn no_path_finds_a_file_outside_the_folder(path in PIECES) {
            let project = tempfile::tempdir().unwrap();
            let web = project.path().join("web");
            std::fs::create_dir(&web).unwrap();
            std::fs::write(web.join("a"), "public").unwrap();
            for name in ["a", "secret", "index.html"] {
                std::fs::write(project.path().join(name), "secret").unwrap();
            }
            std::os::unix::fs::symlink("..", web.join("out")).unwrap();
            let response = file(&web, &path);
            prop_assert!(response.status != "200 OK" || response.body == b"public");
        }
    }
}
