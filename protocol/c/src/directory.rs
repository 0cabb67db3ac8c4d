//! Finding gateways through NATS.

use std::ffi::c_char;

use fangate_backend::cluster::{Directory, Nats};

use crate::backend::{FangateBackend, FangateBackendOptions, start};
use crate::input::{addresses, bad, optional_text, required, sized_since, text};
use crate::output::{FangateText, Texts};
use crate::status::{Failure, FangateStatus, guard, on_own_thread};

/// The options were first released as seven words.
const FIRST_OPTIONS_BYTES: usize = 7 * size_of::<usize>();

/// The gateways of one cluster, which a thread of its own keeps up to date. The directory's
/// functions exist only in a library that was built with the feature `nats`. A text that they
/// return is valid until the next call on the same directory.
pub struct FangateDirectory {
    directory: Directory,
    lent: Texts,
}

/// How to reach NATS. All but `urls` may be NULL.
#[repr(C)]
pub struct FangateNatsOptions {
    /// `sizeof(FangateNatsOptions)`.
    pub size: usize,
    /// Each server's `nats://host:port` or `tls://host:port`, with commas between them.
    pub urls: *const c_char,
    /// The gateways' `nats_cluster`. The default is `fangate`.
    pub cluster: *const c_char,
    /// The text of a `.creds` file, or one line: a user's NKey seed, `user:password`, or a token.
    pub credentials: *const c_char,
    /// PEM certificates to trust instead of the system's. Setting them requires TLS.
    pub ca: *const c_char,
    /// A PEM certificate chain to present to the servers. Setting it requires TLS.
    pub certificate: *const c_char,
    /// The PEM key of `certificate`.
    pub certificate_key: *const c_char,
}

/// Starts watching, and returns without waiting for NATS. `*directory` is the new directory, or
/// NULL if this fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_directory_start(
    options: *const FangateNatsOptions,
    directory: Option<&mut *mut FangateDirectory>,
) -> FangateStatus {
    guard(|| {
        let out = required("directory", directory)?;
        *out = std::ptr::null_mut();
        // SAFETY: the header's rules on pointers.
        let nats = unsafe { read_nats(options) }?;
        let opened = on_own_thread(|| Directory::open(nats))?;
        let directory = opened.map_err(|error| FangateStatus::System.because(error))?;
        *out = Box::into_raw(Box::new(FangateDirectory { directory, lent: Texts::default() }));
        Ok(())
    })
}

/// Like `fangate_backend_start`, for a backend that also dials every gateway that `directory`
/// lists, now or later. It needs a link key. The directory may be freed before the backend.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_backend_start_discovering(
    options: *const FangateBackendOptions,
    directory: Option<&FangateDirectory>,
    backend: Option<&mut *mut FangateBackend>,
) -> FangateStatus {
    // SAFETY: the header's rules on pointers.
    unsafe {
        start(options, backend, |builder| {
            Ok(builder.discover(&required("directory", directory)?.directory))
        })
    }
}

/// Sets `*json` to an array with the entry of every gateway that is announced.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_directory_gateways(
    directory: Option<&mut FangateDirectory>,
    json: Option<&mut FangateText>,
) -> FangateStatus {
    lend(directory, json, |directory| Ok(serde_json::json!(directory.gateways()).to_string()))
}

/// Sets `*json` to an array with the entries of the ready gateways to which all of `backends` are
/// linked, the least loaded first. `backends` has commas between the names. Call this once for each
/// login, since each call counts one more client on the first gateway.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_directory_choose(
    directory: Option<&mut FangateDirectory>,
    backends: *const c_char,
    json: Option<&mut FangateText>,
) -> FangateStatus {
    lend(directory, json, |directory| {
        // SAFETY: the header's rules on pointers.
        let backends: Vec<_> = addresses(unsafe { text("backends", backends) }?).collect();
        Ok(serde_json::json!(directory.choose(&backends)).to_string())
    })
}

/// Sets `*problem` to the reason why the list may be out of date, or to an empty text while the
/// list is current.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_directory_problem(
    directory: Option<&mut FangateDirectory>,
    problem: Option<&mut FangateText>,
) -> FangateStatus {
    lend(directory, problem, |directory| Ok(directory.problem().unwrap_or_default()))
}

/// Connects again if `options` differ, as with new credentials. The list is kept meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_directory_set_nats(
    directory: Option<&FangateDirectory>,
    options: *const FangateNatsOptions,
) -> FangateStatus {
    guard(|| {
        // SAFETY: the header's rules on pointers.
        required("directory", directory)?.directory.set_nats(unsafe { read_nats(options) }?);
        Ok(())
    })
}

/// Frees a directory. Its thread ends soon after the last backend that uses it. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_directory_free(directory: Option<Box<FangateDirectory>>) {
    drop(directory);
}

fn lend(
    directory: Option<&mut FangateDirectory>,
    out: Option<&mut FangateText>,
    read: impl FnOnce(&Directory) -> Result<String, Failure>,
) -> FangateStatus {
    guard(|| {
        let FangateDirectory { directory, lent } = required("directory", directory)?;
        let out = required("the place for the result", out)?;
        let answer = read(directory)?;
        lent.clear();
        *out = lent.keep(&answer);
        Ok(())
    })
}

/// `options` and its pointers follow the header's rules.
unsafe fn read_nats(options: *const FangateNatsOptions) -> Result<Nats, Failure> {
    // SAFETY: the caller's promise, and the options take any bits.
    unsafe {
        let options = sized_since(options, FIRST_OPTIONS_BYTES)?;
        let urls = addresses(text("urls", options.urls)?);
        let mut nats = Nats::new(urls).map_err(|error| bad("urls", error))?;
        if let Some(name) = optional_text("cluster", options.cluster)? {
            nats = nats.cluster(name).map_err(|error| bad("cluster", error))?;
        }
        if let Some(credentials) = optional_text("credentials", options.credentials)? {
            nats = nats.credentials(credentials).map_err(|error| bad("credentials", error))?;
        }
        if let Some(pem) = optional_text("ca", options.ca)? {
            nats = nats.ca(pem).map_err(|error| bad("ca", error))?;
        }
        if !options.certificate.is_null() || !options.certificate_key.is_null() {
            let chain = text("certificate", options.certificate)?;
            let key = text("certificate_key", options.certificate_key)?;
            nats = nats.certificate(chain, key).map_err(|error| bad("certificate", error))?;
        }
        Ok(nats)
    }
}
