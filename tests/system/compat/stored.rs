//! The settings, keys and content that a release wrote load, and mean what they meant.

use std::path::Path;

use tempfile::TempDir;

use super::program::{Side, output_of};
use super::site::Site;

with_a_release!(
    what_init_wrote_means_the_same,
    what_the_package_installed_means_the_same,
    a_file_with_every_released_setting_loads,
    the_released_content_files_load,
);

/// Released defaults that are now otherwise. Each changes only how soon or how cheaply something is
/// done, and `docs/compatibility.md` lists it.
const RETUNED_DEFAULTS: [&str; 2] = [r#"flush_interval = "10ms""#, r#"work_ahead = "ahead""#];

/// What `--check` prints: each setting in force, and for a map a summary of its content.
fn check(side: Side, folder: &Path, arguments: &str) -> String {
    output_of(side.fangate(arguments).arg("--check").current_dir(folder))
}

#[track_caller]
fn assert_same_meaning(folder: &Path, arguments: &str) {
    assert_same_settings_except(&RETUNED_DEFAULTS, folder, arguments);
}

#[track_caller]
fn assert_same_settings_except(excepted: &[&str], folder: &Path, arguments: &str) {
    let released = check(Side::Released, folder, arguments);
    let current = check(Side::Current, folder, arguments);
    assert!(released.contains("\nworkers = "), "{released}");
    let settings =
        released.lines().filter(|line| !line.starts_with('#') && !excepted.contains(line));
    let changed: Vec<_> = settings.filter(|line| !current.lines().any(|it| it == *line)).collect();
    assert!(changed.is_empty(), "`{arguments}` lacks the release's {changed:#?} in\n{current}");
}

fn what_init_wrote_means_the_same() {
    for flags in ["", "--public-address 192.0.2.1"] {
        let folder = TempDir::new().unwrap();
        let folder = folder.path();
        output_of(Side::Released.fangate(&format!("init . {flags}")).current_dir(folder));
        assert_same_meaning(folder, "gateway --config gateway.toml");
        assert_same_meaning(folder, "map --config map.toml");
        let public_key =
            output_of(Side::Current.fangate("keygen --public-of gateway.key").current_dir(folder));
        assert_eq!(public_key, std::fs::read_to_string(folder.join("gateway.pub")).unwrap());
    }
}

fn what_the_package_installed_means_the_same() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    std::fs::create_dir(folder.join("keys")).unwrap();
    for kind in ["gateway", "link", "token"] {
        let arguments = format!("keygen {kind} --out keys/{kind}.key");
        output_of(Side::Released.fangate(&arguments).current_dir(folder));
    }
    let install = |file: &str| {
        let text = std::fs::read_to_string(Side::Released.source("systemd/etc").join(file));
        let moved = text.unwrap().replace("/etc/fangate/", "");
        std::fs::write(folder.join("installed.toml"), moved).unwrap();
    };

    install("gateway.toml");
    assert_same_meaning(folder, "gateway --config installed.toml");
    for map in ["maps/oman.toml", "maps/basra.toml"] {
        install(map);
        assert_same_meaning(folder, "map --config installed.toml");
    }
}

fn a_file_with_every_released_setting_loads() {
    let site = Site::new();
    for server in ["gateway", "map"] {
        let every =
            check(Side::Released, site.folder(), &format!("{server} --config {server}.toml"));
        std::fs::write(site.folder().join("every.toml"), every).unwrap();
        assert_same_settings_except(&[], site.folder(), &format!("{server} --config every.toml"));
    }
}

fn the_released_content_files_load() {
    let site = Site::new();
    for name in ["bestiary", "oman", "basra"] {
        let file = Side::Released.source(&format!("mapserver/maps/{name}.toml"));
        std::fs::copy(file, site.folder().join(format!("{name}.toml"))).unwrap();
    }
    // A studio's own map may use the built-in creatures.
    for creatures in ["bestiary.toml", "builtin:bestiary"] {
        for map in ["oman.toml", "basra.toml"] {
            let arguments = format!("map --config map.toml --content {creatures},{map}");
            assert_same_meaning(site.folder(), &arguments);
        }
    }
    let summary = |side| {
        let printed =
            check(side, site.folder(), "map --config map.toml --content bestiary.toml,oman.toml");
        printed.lines().next().unwrap().to_owned()
    };
    assert_eq!(summary(Side::Current), summary(Side::Released));
}
