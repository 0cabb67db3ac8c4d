//! Which certificates a connection trusts and shows, and what to do about one that it refuses.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::{rfc4519, rfc5280};

use super::settings::choose;
use crate::url::Parameters;

/// `authorities` is the PEM text of the setting `store_ca`, which overrides the URL's `sslrootcert`.
pub(super) fn connector(
    parameters: &Parameters,
    authorities: Option<&str>,
) -> Result<MakeRustlsConnect> {
    let provider = aws_lc_rs::default_provider();
    let verifier =
        Verifier::new(parameters, authorities, provider.signature_verification_algorithms)?;
    let versions = [("TLSv1.2", rustls::ALL_VERSIONS), ("TLSv1.3", &[&TLS13][..])];
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(choose(parameters, "ssl_min_protocol_version", &versions)?)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match (parameters.get("sslcert"), parameters.get("sslkey")) {
        (None, None) => builder.with_no_client_auth(),
        (Some(chain), Some(key)) => {
            let chain = read_certificates("sslcert", chain)?;
            let pem = read_file("sslkey", key)?;
            let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok().with_context(|| {
                format!("the URL's `sslkey`, {key:?}, must be a PEM key without a passphrase")
            })?;
            let config = builder.with_client_auth_cert(chain, key);
            config.context("the URL's `sslcert` and `sslkey` cannot be used together")?
        }
        _ => bail!("the URL must have both `sslcert` and `sslkey`, or neither"),
    };
    // PostgreSQL 17 demands this of a client that starts with TLS directly.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

/// Reads a file that the URL names. Under systemd a credential may take the file's place.
fn read_file(parameter: &str, path: &str) -> Result<String> {
    fangate_config::read_text(path.as_ref()).with_context(|| format!("the URL's `{parameter}`"))
}

fn read_certificates(parameter: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    parse_certificates(parameter, read_file(parameter, path)?.as_bytes())
}

fn parse_certificates(name: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
    ensure!(!certificates.is_empty(), "`{name}` holds no PEM certificate");
    Ok(certificates)
}

/// Checks a server's certificate by the web's rules, and allows three more things that libpq does:
/// a self-signed certificate that is its own authority, a name in the subject alone, and `verify-ca`.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    /// The authorities that the operator has named. It is empty if the system's are trusted.
    named: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(
        parameters: &Parameters,
        authorities: Option<&str>,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Result<Self> {
        let named = match (authorities, parameters.get("sslrootcert")) {
            (Some(pem), _) => parse_certificates("store_ca", pem.as_bytes())?,
            (None, None | Some("system")) => Vec::new(),
            (None, Some(path)) => read_certificates("sslrootcert", path)?,
        };
        let mut roots = RootCertStore::empty();
        if !named.is_empty() {
            roots.add_parsable_certificates(named.iter().cloned());
            ensure!(!roots.is_empty(), "`store_ca` or `sslrootcert` holds no valid certificate");
        } else if parameters.get("sslmode") != Some("disable") {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        // Anybody can get a certificate from a public authority, so there the name is always checked.
        let checks_name = named.is_empty() || parameters.get("sslmode") != Some("verify-ca");
        Ok(Self { roots, named, checks_name, algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(der)?;
        if self.named.iter().any(|named| named == der) {
            check_dates(der, now)?;
        } else {
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        let is_named_in_subject = !self.named.is_empty() && has_only_common_name(der, name);
        if self.checks_name && !is_named_in_subject {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, der, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, der, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn check_dates(der: &CertificateDer, now: UnixTime) -> Result<(), CertificateError> {
    let certificate = Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet);
    }
    if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired);
    }
    Ok(())
}

/// Whether the certificate has no alternative names, and its subject's common name is the server's.
fn has_only_common_name(der: &CertificateDer, name: &ServerName) -> bool {
    let Ok(certificate) = Certificate::from_der(der) else { return false };
    let certificate = certificate.tbs_certificate;
    let mut extensions = certificate.extensions.iter().flatten();
    if extensions.any(|extension| extension.extn_id == rfc5280::ID_CE_SUBJECT_ALT_NAME) {
        return false;
    }
    certificate.subject.0.iter().flat_map(|part| part.0.iter()).any(|attribute| {
        attribute.oid == rfc4519::COMMON_NAME
            && attribute.value.value().eq_ignore_ascii_case(name.to_str().as_bytes())
    })
}

/// What an operator can do about a connection that TLS has stopped.
pub(super) fn advice(error: &anyhow::Error) -> Option<&'static str> {
    if error.chain().any(|cause| cause.to_string() == "server does not support TLS") {
        return Some("turn on `ssl` in the server, or on a trusted network add ?sslmode=disable");
    }
    let refusal = error.chain().find_map(|cause| {
        cause.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref::<rustls::Error>()
    });
    let rustls::Error::InvalidCertificate(problem) = refusal? else { return None };
    Some(match problem {
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            "use a host that the certificate names, or trust only its own authority and use sslmode=verify-ca"
        }
        CertificateError::Expired
        | CertificateError::ExpiredContext { .. }
        | CertificateError::NotValidYet
        | CertificateError::NotValidYetContext { .. } => {
            "renew the server's certificate, or correct this host's clock"
        }
        CertificateError::Other(other) if other.to_string().contains("UnsupportedCertVersion") => {
            "the server's certificate has X.509 version 1; issue it again with a subjectAltName, which `openssl x509 -req` takes from -extfile"
        }
        _ => {
            "`store_ca` must hold the authority that signed the server's certificate, or that certificate itself"
        }
    })
}
