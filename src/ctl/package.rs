//! Where the units of Fangate's Debian package, and of a game's, keep their sockets and keys.

use std::path::{Path, PathBuf};

use fangate_config::credentials::PACKAGE_FOLDER;

pub(super) const GATEWAY_SOCKET: &str = "/run/fangate/gateway.sock";
const MAP_KEYS: [&str; 2] = ["/etc/fangate/keys/link.key", "/etc/fangate/map-keys"];

/// The files and folders of keys that systemd gave to the server of `socket` when it started.
pub(super) fn keys_of(socket: &Path) -> &'static [&'static str] {
    match names_in(socket).as_slice() {
        _ if socket == Path::new(GATEWAY_SOCKET) => &[PACKAGE_FOLDER],
        // A unit's folder is named TEMPLATE-INSTANCE. That rules out /run/lock, where anybody may listen.
        ["/", "run", unit, "map.sock"] if unit.contains('-') => &MAP_KEYS,
        _ => &[],
    }
}

/// The socket of the map whose unit reads `config`. The unit sets it by a flag, so the file does not name it.
pub(super) fn map_socket(config: &Path) -> Option<PathBuf> {
    let (template, file) = match *names_in(config) {
        ["/", "etc", "fangate", "maps", file] => ("fangate-map", file),
        ["/", "etc", game, file] if game != "fangate" => (game, file),
        _ => return None,
    };
    Some(format!("/run/{template}-{}/map.sock", file.strip_suffix(".toml")?).into())
}

fn names_in(path: &Path) -> Vec<&str> {
    path.iter().map(|name| name.to_str().unwrap_or_default()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packaged_server_is_lent_what_its_unit_loads() {
        let unit = include_str!("../../systemd/fangate-map@.service");
        let loaded = unit.lines().filter_map(|line| line.strip_prefix("LoadCredential="));
        let loaded = Vec::from_iter(loaded.map(|line| line.split_once(':').unwrap().1));
        assert_eq!(keys_of("/run/fangate-map-oman/map.sock".as_ref()), loaded);
        assert_eq!(keys_of("/run/my-game-main/map.sock".as_ref()), loaded);
        assert_eq!(keys_of(GATEWAY_SOCKET.as_ref()), ["/etc/fangate/keys"]);
    }

    #[test]
    fn no_other_socket_is_lent_anything() {
        for socket in ["/run/lock/map.sock", "/tmp/a-b/map.sock", "/run/a-b/../../tmp/map.sock"] {
            assert!(keys_of(socket.as_ref()).is_empty(), "{socket}");
        }
    }

    #[test]
    fn a_packaged_maps_settings_lead_to_its_units_socket() {
        let socket = |config: &str| map_socket(config.as_ref());
        assert_eq!(
            socket("/etc/fangate/maps/oman.toml"),
            Some("/run/fangate-map-oman/map.sock".into())
        );
        assert_eq!(socket("/etc/my-game/main.toml"), Some("/run/my-game-main/map.sock".into()));
        assert_eq!(socket("/etc/fangate/gateway.toml"), None);
        assert_eq!(socket("/home/ann/game/map.toml"), None);
    }
}
