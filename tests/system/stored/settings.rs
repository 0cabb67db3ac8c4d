//! Each value in a release's settings file keeps its meaning.

use tempfile::TempDir;
use toml::{Table, Value};

use super::{copy_files, stored_text};
use crate::support::fangate;
use crate::support::operator::printed;

/// Whether a value that `--check` prints is what a file says. A file may give a list of one as its
/// item, a key as its file alone, a whole number for a float, and a path from its own folder.
fn means(in_force: &Value, written: &Value) -> bool {
    match (in_force, written) {
        (Value::Array(in_force), Value::Array(written)) => {
            in_force.len() == written.len()
                && in_force.iter().zip(written).all(|(a, b)| means(a, b))
        }
        (Value::Array(in_force), _) => matches!(&in_force[..], [only] if means(only, written)),
        (Value::Table(in_force), Value::Table(written)) => written
            .iter()
            .all(|(key, value)| in_force.get(key).is_some_and(|kept| means(kept, value))),
        (Value::Table(in_force), _) => means(&in_force["file"], written),
        (Value::Float(in_force), Value::Integer(written)) => *in_force == *written as f64,
        (Value::String(in_force), Value::String(written)) => {
            in_force == written || in_force.ends_with(&format!("/{written}"))
        }
        _ => in_force == written,
    }
}

#[track_caller]
fn assert_same_meaning(server: &str, file: &str) {
    let folder = TempDir::new().unwrap();
    let keys = folder.path().join("keys");
    std::fs::create_dir(&keys).unwrap();
    copy_files("throwaway-keys", &keys);
    copy_files("throwaway-keys", folder.path());
    // The package's absolute paths move into the test's folder.
    let mut text = stored_text(&format!("settings/{file}"));
    for root in ["\"/etc/fangate/", "\"/var/lib/fangate/", "\"/run/fangate/"] {
        text = text.replace(root, "\"");
    }
    std::fs::create_dir(folder.path().join("store")).unwrap();
    let config = folder.path().join("released.toml");
    std::fs::write(&config, &text).unwrap();

    let mut command = fangate();
    command.current_dir(folder.path()).args([server, "--check", "--config"]).arg(&config);
    let output = command.output().unwrap();
    let warnings = String::from_utf8(output.stderr.clone()).unwrap();
    let in_force: Table = printed(output).parse().unwrap();
    let written: Table = text.parse().unwrap();
    assert!(written.len() >= 5, "{file} has lost its settings");
    for (key, value) in &written {
        match in_force.get(key) {
            Some(kept) => assert!(means(kept, value), "{file} has {key} = {value}, not {kept}"),
            None => assert!(warnings.contains(key), "{file} has {key}, which is gone unannounced"),
        }
    }
}

#[test]
fn what_init_wrote_means_the_same() {
    assert_same_meaning("gateway", "init/gateway.toml");
    assert_same_meaning("map", "init/map.toml");
}

#[test]
fn what_the_package_installed_means_the_same() {
    assert_same_meaning("gateway", "package/gateway.toml");
    assert_same_meaning("map", "package/maps/oman.toml");
    assert_same_meaning("map", "package/maps/basra.toml");
}

#[test]
fn a_file_with_every_released_key_means_the_same() {
    assert_same_meaning("gateway", "every-key/gateway.toml");
    assert_same_meaning("map", "every-key/map.toml");
}
