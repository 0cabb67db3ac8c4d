//! Serves the demo's playable page on loopback, and stands in for a login service.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};
use fangate_bench::gateway::Access;
use fangate_bench::site::Site;

use crate::web::{self, Request, Response, check_name};

const POLICY: &str =
    "default-src 'self'; connect-src 'self' ws://127.0.0.1:*; frame-ancestors 'none'";

macro_rules! files {
    ($($name:literal)*) => {
        &[
            ("/index.html", include_str!("../page/index.html")),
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

impl Page {
    /// Serves until the process ends, on other threads, and returns the page's URL.
    pub(crate) fn serve(self, port: u16) -> Result<String> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| {
            format!("cannot serve the page on port {port}; choose another --port")
        })?;
        Ok(web::serve(listener, POLICY, move |request| self.respond(request))?)
    }

    fn respond(&self, request: &Request<'_>) -> Response {
        match (request.method, request.path) {
            ("POST", "/login") => self.log_in(request.body),
            ("GET", "/") => file("/index.html"),
            ("GET", path) => file(path),
            _ => Response::refusal("405 Method Not Allowed", "Use GET."),
        }
    }

    fn log_in(&self, name: &[u8]) -> Response {
        let name = match check_name(name) {
            Ok(name) => name,
            Err(cause) => return Response::refusal("400 Bad Request", cause),
        };
        match self.access.token(&Site::claims(name, self.map)) {
            Ok(token) => Response::json(&serde_json::json!({
                "gateway": format!("ws://{}", self.websocket),
                "token": token,
                "run": self.run.to_string(),
            })),
            Err(error) => Response::refusal("500 Internal Server Error", error),
        }
    }
}

fn file(path: &str) -> Response {
    let module = path.strip_prefix("/protocol/js/").and_then(web::sdk_module);
    let own = || FILES.iter().find(|(name, _)| *name == path).map(|(_, text)| *text);
    match module.or_else(own) {
        Some(text) => Response::file(path, text.into()),
        None => Response::refusal("404 Not Found", "The page is at /."),
    }
}
