//! The files of a game's project, which `fangate dev` and the game's own program must agree on. Each path is
//! relative to the project's folder.

use std::path::Path;

/// The game's settings.
pub const SETTINGS: &str = "map.toml";

macro_rules! in_state_folder {
    ($($name:literal)?) => {
        concat!(".fangate" $(, "/", $name)?)
    };
}

/// The folder in which `fangate dev` keeps its own files.
pub const STATE: &str = in_state_folder!();
/// The copies of the game's latest builds.
pub const BUILDS: &str = in_state_folder!("builds");
/// The file that a running `fangate dev` locks.
pub const LOCK: &str = in_state_folder!("dev.lock");
/// A link to the `fangate` program, which signs the bots' tokens.
pub const FANGATE: &str = in_state_folder!("fangate");
/// The gateway's settings, through which the bots find it.
pub const GATEWAY_SETTINGS: &str = in_state_folder!("gateway.toml");
/// The key that the gateway and the game share.
pub const LINK_KEY: &str = in_state_folder!("link.key");
/// The game's control socket.
pub const MAP_SOCKET: &str = in_state_folder!("map.sock");
/// The game's store.
pub const STORE: &str = in_state_folder!("store.db");

/// A file that every project has and the working folder lacks, or `None` in a project's folder.
pub fn missing_file() -> Option<&'static str> {
    ["Cargo.toml", SETTINGS].into_iter().find(|name| !Path::new(name).is_file())
}
