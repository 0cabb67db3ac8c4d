//! Checks that the keys load and are private, and that the certificate is not about to expire.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use fangate_config::credentials;
use jsonwebtoken::Algorithm::HS256;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_cert::der::Decode;

use super::Finding;
use super::Verdict::{Fail, Warn};
use crate::GatewaySettings;
use crate::gateway::check_settings;

const DAY: Duration = Duration::from_secs(86_400);
const RENEWAL_DAYS: u64 = 14;

pub(super) fn judge(settings: &GatewaySettings, now: SystemTime) -> Vec<Finding> {
    let loaded = check_settings(settings);
    let found = loaded.as_ref().map_or_else(|error| format!("{error:#}"), |_| "they load".into());
    let fix = "mend that, and run this as a user who may read the keys";
    let loading = Finding::ok("settings and keys", found).unless(loaded.is_ok(), Fail, fix);
    let token_secrets = settings.token_keys.iter().filter(|key| key.algorithm.0 == HS256);
    let secrets = (settings.secret_keys.iter().chain(&settings.tls_key))
        .chain(settings.nats_credentials.iter().chain(&settings.nats_key))
        .chain(settings.link_keys.iter().map(|key| &key.file))
        .chain(token_secrets.map(|key| &key.file));
    let certificate = settings.tls_certificate.as_ref().and_then(|path| expiry(path, now));
    let every_file = (settings.secret_keys.iter().chain(&settings.tls_key))
        .chain(settings.tls_certificate.iter().chain(&settings.nats_ca))
        .chain(settings.nats_credentials.iter().chain(&settings.nats_key))
        .chain(&settings.nats_certificate)
        .chain(settings.link_keys.iter().map(|key| &key.file))
        .chain(settings.token_keys.iter().map(|key| &key.file));
    [loading]
        .into_iter()
        .chain(every_file.filter_map(|path| symbolic_link(path)))
        .chain(secrets.filter_map(|path| privacy(path)))
        .chain(certificate)
        .collect()
}

/// Quotes the path so that a shell reads it as one word.
fn quote(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}

/// Reports a key file that is a symbolic link. Outside the package's folder that is only a warning,
/// since the gateway may be able to follow the link itself.
fn symbolic_link(path: &Path) -> Option<Finding> {
    let found = credentials::link_warning(path)?;
    let is_packaged = path.parent() == Some(Path::new(credentials::PACKAGE_FOLDER));
    let fix = format!("install -m 600 \"$(readlink -f {0})\" {0}", quote(path));
    Some(Finding::ok("key link", found).with_problem(if is_packaged { Fail } else { Warn }, fix))
}

fn privacy(path: &Path) -> Option<Finding> {
    let mode = path.metadata().ok()?.permissions().mode() & 0o777;
    let finding = Finding::ok("key permissions", format!("{mode:04o} on {}", path.display()));
    // The file's group may read it, as where a certificate is shared with the service's user.
    Some(finding.unless(mode & 0o027 == 0, Fail, format!("chmod 600 {}", quote(path))))
}

/// Checks the certificate of the chain that expires first.
fn expiry(path: &Path, now: SystemTime) -> Option<Finding> {
    let text = fangate_config::read_text(path).ok()?;
    let ends = CertificateDer::pem_slice_iter(text.as_bytes()).filter_map(|der| {
        let certificate = x509_cert::Certificate::from_der(&der.ok()?).ok()?;
        Some(certificate.tbs_certificate.validity.not_after.to_unix_duration())
    });
    let left = (SystemTime::UNIX_EPOCH + ends.min()?).duration_since(now).ok();
    let days = left.map(|left| left.as_secs() / DAY.as_secs());
    let found = days.map_or("has expired".into(), |days| format!("expires in {days} days"));
    let fix =
        "certbot renew  # or your own issuer; then copy it in place, and `fangate ctl reload`";
    let finding = Finding::ok("certificate", format!("{} {found}", path.display()));
    Some(finding.unless(days >= Some(RENEWAL_DAYS), if days.is_some() { Warn } else { Fail }, fix))
}
