//! The unit and the scripts of a game's package, from the files in `systemd/`.

use std::path::Path;

use anyhow::Result;

use super::{FILE_MODE, PROGRAM_MODE, Tree};

macro_rules! systemd_file {
    ($path:literal) => {
        include_str!(concat!("../../../../systemd/", $path))
    };
}

/// `settings` is where the game's own settings are installed.
pub(super) fn add(tree: &Tree, name: &str, settings: &Path) -> Result<()> {
    let named = |text: &str| text.replace("@GAME@", name);
    for (path, text) in [
        ("DEBIAN/postinst", systemd_file!("game/postinst")),
        ("DEBIAN/prerm", systemd_file!("game/prerm")),
        ("DEBIAN/postrm", systemd_file!("game/postrm")),
        ("usr/lib/@GAME@/upgrade-maps", systemd_file!("upgrade-maps")),
    ] {
        tree.write(named(path), named(text), PROGRAM_MODE)?;
    }
    let settings = toml::Value::from(settings.display().to_string()).to_string();
    let host_settings = named(systemd_file!("game/main.toml")).replace("\"@SETTINGS@\"", &settings);
    let needrestart = systemd_file!("needrestart.conf").replace("^fangate-", r"^@GAME@\@");
    for (path, text) in [
        ("lib/systemd/system/@GAME@@.service", named(&unit())),
        ("usr/lib/@GAME@/main.toml", host_settings),
        ("etc/needrestart/conf.d/@GAME@.conf", named(&needrestart)),
        ("DEBIAN/conffiles", named("/etc/needrestart/conf.d/@GAME@.conf\n")),
    ] {
        tree.write(named(path), text, FILE_MODE)?;
    }
    Ok(())
}

/// The unit of Fangate's own maps, with the game's program and folders.
fn unit() -> String {
    let changes = [
        ("Description=Fangate", "Description=@GAME@"),
        ("/usr/bin/fangate map ", "/usr/bin/@GAME@ "),
        ("/etc/fangate/maps/", "/etc/@GAME@/"),
        ("fangate-map-%i", "@GAME@-%i"),
    ];
    changes.iter().fold(systemd_file!("fangate-map@.service").to_owned(), |unit, (ours, theirs)| {
        assert!(unit.contains(ours), "the maps' unit no longer has {ours:?}");
        unit.replace(ours, theirs)
    })
}
