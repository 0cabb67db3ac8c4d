//! The files of a new project: the example game under another name, and a copy of the manual.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use regex::Regex;
use toml_edit::DocumentMut;

use super::name::Name;
use super::source::Source;
use super::{links, manifest};

/// Each file of the example and of the manual, by its path in our repository. `build.rs` lists them.
const EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
/// Cargo keeps these versions, and drops the entries that the project does not need.
const LOCK: &str = include_str!("../../Cargo.lock");
const RUSTFMT: &str = include_str!("../../rustfmt.toml");

const EXAMPLE_FOLDER: &str = "mapserver/example";
const EXAMPLE_PACKAGE: &str = "fangate-example-game";
const EXAMPLE_LIBRARY: &str = "fangate_example_game";
const MANUAL_FOLDER: &str = "docs/fangate";

/// Where a file or a folder of our repository is in a project, if it is there at all.
fn place(original: &Path) -> Option<PathBuf> {
    if !EMBEDDED.iter().any(|(path, _)| Path::new(path).starts_with(original)) {
        return None;
    }
    if let Ok(page) = original.strip_prefix("docs") {
        return (!page.starts_with("contributing")).then(|| Path::new(MANUAL_FOLDER).join(page));
    }
    match original.strip_prefix(EXAMPLE_FOLDER).ok()?.to_str()? {
        "examples/game.rs" => Some("src/main.rs".into()),
        // This test checks our manual's samples against the example's code, which a studio is free
        // to change.
        "tests/game/manual.rs" => None,
        path => Some(path.into()),
    }
}

/// Each file's path in the project, and its bytes.
pub fn files(name: &Name, source: &Source) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut files = vec![
        ("Cargo.lock".into(), LOCK.replace(EXAMPLE_PACKAGE, &name.to_string()).into()),
        ("rustfmt.toml".into(), RUSTFMT.into()),
    ];
    for &(original, bytes) in EMBEDDED {
        let original = Path::new(original);
        let Some(path) = place(original) else { continue };
        let Ok(text) = str::from_utf8(bytes) else {
            files.push((path, bytes.into()));
            continue;
        };
        let mut text = text.to_owned();
        if path == Path::new("Cargo.toml") {
            text = manifest::write(name, source)?;
        } else if path.extension().is_some_and(|extension| extension == "md") {
            text = links::redirect(&text, original, &path, place);
        }
        if original.starts_with(EXAMPLE_FOLDER) && path != Path::new("Cargo.toml") {
            text = adapt(&text, name);
        }
        files.push((path, text.into()));
    }
    Ok(files)
}

/// Turns a text of the example into one of the project.
fn adapt(text: &str, name: &Name) -> String {
    text.replace("mod manual;\n", "")
        .replace("`docs/", &format!("`{MANUAL_FOLDER}/"))
        .replace(EXAMPLE_PACKAGE, &name.to_string())
        .replace(EXAMPLE_LIBRARY, &name.identifier())
}

/// The names of all crates that Fangate is built and tested with.
pub fn locked_crates() -> Result<Vec<String>> {
    let lock: DocumentMut = LOCK.parse()?;
    let packages = lock["package"].as_array_of_tables().context("a malformed Cargo.lock")?;
    Ok(packages.iter().filter_map(|package| package["name"].as_str()).map(str::to_owned).collect())
}

/// Whether a file that imports the game's library starts a path with this word, which would then be ambiguous.
pub fn names_module(identifier: &str) -> bool {
    let path_start = Regex::new(&format!(r"[^\w:]{}::", regex::escape(identifier)))
        .expect("the word is escaped");
    let code = EMBEDDED.iter().filter(|(path, _)| path.ends_with(".rs"));
    code.filter_map(|(_, bytes)| str::from_utf8(bytes).ok())
        .any(|text| text.contains(EXAMPLE_LIBRARY) && path_start.is_match(text))
}
