//! Reading files as people save them, and writing them without overwriting.

use std::fs::OpenOptions;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::str::FromStr;

use fangate_wire::KeyError;

use crate::Error;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A UTF-8 file's text, without any byte-order mark.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let fail = |problem: &dyn std::fmt::Display| {
        Error(format!("cannot read {}: {problem}", path.display()))
    };
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| fail(&error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(fail(&"it is larger than 16 MiB"));
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| fail(&"it is not UTF-8; save it again with that encoding"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The key in a key file.
pub fn read_key<K: FromStr<Err = KeyError>>(path: &Path) -> Result<K, Error> {
    read_text(path)?.parse().map_err(|error| Error(format!("{}: {error}", path.display())))
}

/// Creates a file with these permissions. It fails if the file exists.
pub fn write_new(path: &Path, text: &str, mode: u32) -> Result<(), Error> {
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| Error(format!("cannot create {}: {error}", path.display())))
}
