//! Reading files as people save them, and writing them without overwriting.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::str::FromStr;

use fangate_wire::KeyError;

use crate::{Error, credentials};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A UTF-8 file's text, without any byte-order mark. If the process may not read the file, a
/// [credential](credentials) can stand for it.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let fail = |problem: &dyn std::fmt::Display| {
        Error(format!("cannot read {}: {problem}", path.display()))
    };
    let mut bytes = Vec::new();
    match std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
    {
        Ok(_) => {}
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let problem = format!(
                "{error}, and no credential stands for it (systemd makes none of a symbolic link)"
            );
            bytes = credentials::find(path).ok_or_else(|| fail(&problem))?;
        }
        Err(error) => return Err(fail(&error)),
    }
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(fail(&"it is larger than 16 MiB"));
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| fail(&"it is not UTF-8; save it again with that encoding"))?;
    // ASCII text in UTF-16 is valid UTF-8, with a zero byte beside each letter.
    if text.contains('\0') {
        return Err(fail(&"it has zero bytes, as UTF-16 does; save it again as UTF-8"));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The key in a key file.
pub fn read_key<K: FromStr<Err = KeyError>>(path: &Path) -> Result<K, Error> {
    read_text(path)?.parse().map_err(|error| Error(format!("{}: {error}", path.display())))
}

/// Creates a file with these permissions. It fails if the file exists.
pub fn write_new(path: &Path, text: &str, mode: u32) -> Result<(), Error> {
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()))
        .map_err(|error| Error(format!("cannot create {}: {error}", path.display())))
}
