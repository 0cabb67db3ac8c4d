//! TLS toward NATS, from PEM text. Under systemd the files themselves may not be readable.

use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::Error;

type Chain = Vec<CertificateDer<'static>>;

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Tls {
    roots: Option<Chain>,
    identity: Option<(Chain, Arc<PrivateKeyDer<'static>>)>,
}

impl Tls {
    pub(crate) fn is_set(&self) -> bool {
        self.roots.is_some() || self.identity.is_some()
    }

    pub(crate) fn trust(&mut self, pem: &str) -> Result<(), Error> {
        let roots = certificates(pem)?;
        let (_, unusable) = RootCertStore::empty().add_parsable_certificates(roots.clone());
        self.roots = Some(roots);
        if unusable == 0 { Ok(()) } else { Err(Error::BadCertificate) }
    }

    pub(crate) fn identify(&mut self, chain: &str, key: &str) -> Result<(), Error> {
        let chain = certificates(chain)?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).or(Err(Error::BadKey))?;
        self.identity = Some((chain, key.into()));
        self.config().map(drop)
    }

    pub(crate) fn config(&self) -> Result<ClientConfig, Error> {
        let mut roots = RootCertStore::empty();
        let system = || rustls_native_certs::load_native_certs().certs;
        roots.add_parsable_certificates(self.roots.clone().unwrap_or_else(system));
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the default provider has the default versions")
            .with_root_certificates(roots);
        match &self.identity {
            None => Ok(builder.with_no_client_auth()),
            Some((chain, key)) => {
                builder.with_client_auth_cert(chain.clone(), key.clone_key()).or(Err(Error::BadKey))
            }
        }
    }
}

fn certificates(pem: &str) -> Result<Chain, Error> {
    let chain: Result<Chain, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    chain.ok().filter(|chain| !chain.is_empty()).ok_or(Error::BadCertificate)
}
