//! Lists the files that `fangate new` copies, so that a file added to their folders needs no list edited.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// What building or running the example in its own folder leaves there. It includes keys.
fn is_leftover(name: &str) -> bool {
    let endings = [".key", ".sock", ".db", ".db-shm", ".db-wal", ".deb", "~"];
    name.starts_with('.') && name != ".gitignore"
        || ["target", "node_modules"].contains(&name)
        || endings.iter().any(|ending| name.ends_with(ending))
}

fn find_files(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        if is_leftover(&entry.file_name().to_string_lossy()) {
            continue;
        }
        if entry.file_type()?.is_dir() {
            find_files(&entry.path(), files)?;
        } else {
            files.push(entry.path());
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut files = Vec::new();
    for folder in ["mapserver/example", "docs"] {
        println!("cargo::rerun-if-changed={folder}");
        find_files(folder.as_ref(), &mut files)?;
    }
    files.sort();
    let entries = files.iter().map(|path| {
        format!(
            r#"({path:?}, include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {path:?}))),"#
        )
    });
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    fs::write(output.join("embedded.rs"), format!("&[{}]", String::from_iter(entries)))
}
