//! A project's `Cargo.toml`: the example's, with all that it inherits from our workspace written out.

use anyhow::{Context, Result};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Value, value};

use super::name::Name;
use super::source::Source;

const WORKSPACE: &str = include_str!("../../Cargo.toml");
const EXAMPLE: &str = include_str!("../../mapserver/example/Cargo.toml");
/// The tables that follow the example's.
const TAIL: &str = include_str!("tail.toml");

const FEATURES_COMMENT: &str =
    "# To deploy on PostgreSQL or with NATS, add \"postgres\" or \"nats\" to these features.\n";

pub fn write(name: &Name, source: &Source) -> Result<String> {
    let workspace = &WORKSPACE.parse::<DocumentMut>()?["workspace"];
    let mut manifest: DocumentMut = EXAMPLE.parse()?;
    manifest.remove("lints");

    let package = &mut manifest["package"];
    package["name"] = value(name.to_string());
    package["description"] = value("An online game");
    package["version"] = value("0.1.0");
    for key in ["edition", "rust-version"] {
        package[key] = workspace["package"][key].clone();
    }
    package["license"] = Item::None;

    for section in ["dependencies", "dev-dependencies", "build-dependencies"] {
        let Some(table) = manifest.get_mut(section).and_then(Item::as_table_mut) else { continue };
        for (mut key, dependency) in table.iter_mut() {
            if dependency.get("workspace").is_none() {
                continue;
            }
            let inherited = &workspace["dependencies"][key.get()];
            let mut keys = write_out(dependency, inherited, source)?;
            if key == "fangate-map" && section == "dependencies" {
                key.leaf_decor_mut().set_prefix(FEATURES_COMMENT);
            }
            keys.fmt();
            *dependency = match keys.get("version") {
                Some(version) if keys.len() == 1 => value(version.clone()),
                _ => value(keys),
            };
        }
    }
    Ok(format!("{manifest}\n{TAIL}"))
}

/// Joins a dependency's own keys with those that the workspace gives it.
fn write_out(own: &Item, inherited: &Item, source: &Source) -> Result<InlineTable> {
    let mut keys = match (inherited.get("path").and_then(Item::as_str), inherited.as_str()) {
        (Some(crate_folder), _) => {
            let mut keys = source.dependency(crate_folder)?;
            // A project builds only the parts of Fangate that the example names.
            keys.insert("default-features", false.into());
            keys
        }
        (None, Some(version)) => InlineTable::from_iter([("version", version)]),
        (None, None) => inherited.as_inline_table().context("a malformed dependency")?.clone(),
    };
    let lists = [inherited, own].into_iter().filter_map(|it| it.get("features")?.as_array());
    let features: Array = lists.flatten().filter_map(Value::as_str).collect();
    if !features.is_empty() {
        keys.insert("features", features.into());
    }
    if let Some(optional) = own.get("optional").and_then(Item::as_bool) {
        keys.insert("optional", optional.into());
    }
    Ok(keys)
}
