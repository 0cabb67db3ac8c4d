//! TLS 1.3 clients on AES-128-GCM, the fastest cipher of every server here.

use std::fs;
use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::reply::split_line;
use crate::pool::{Bot, Heard, Protocol};

const SERVER_NAME: &str = "localhost";

/// Writes `cert.pem` and `key.pem`, and returns the settings of a client that trusts them.
pub(super) fn make_certificate(folder: &Path) -> Result<Arc<ClientConfig>> {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let certificate = CertificateParams::new([SERVER_NAME.to_owned()])?.self_signed(&key)?;
    fs::write(folder.join("cert.pem"), certificate.pem())?;
    fs::write(folder.join("key.pem"), key.serialize_pem())?;
    let mut roots = RootCertStore::empty();
    roots.add(certificate.der().clone())?;
    let provider = CryptoProvider {
        cipher_suites: vec![aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256],
        kx_groups: vec![aws_lc_rs::kx_group::X25519],
        ..aws_lc_rs::default_provider()
    };
    let builder = ClientConfig::builder_with_provider(provider.into());
    let builder = builder.with_protocol_versions(&[&rustls::version::TLS13])?;
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    config.resumption = Resumption::disabled();
    Ok(config.into())
}

/// One connection's protocol inside TLS.
pub(crate) trait Inside {
    /// Whether the server says a line in the clear before TLS begins.
    const GREETS_IN_THE_CLEAR: bool = false;

    /// Reads the unit at the front of `bytes` and returns its length, or `None` if it is not whole.
    fn read(
        &mut self,
        bytes: &[u8],
        out: &mut Vec<u8>,
        sink: &mut impl FnMut(Heard<'_>),
    ) -> Option<usize>;

    fn handle_time(&mut self, _now: Instant, _sink: impl FnMut(Heard<'_>)) {}

    /// Writes what the client sends of its own accord, and not in answer to the server.
    fn write(&mut self, _out: &mut Vec<u8>) {}

    /// As [`Protocol::bot`].
    fn bot(&mut self) -> Option<&mut Bot> {
        None
    }

    /// Writes what is to be said first on a further connection.
    fn restart(&mut self, _out: &mut Vec<u8>) {}
}

pub(crate) struct Tls<D> {
    config: Arc<ClientConfig>,
    connection: ClientConnection,
    inside: D,
    awaits_greeting: bool,
    /// The start of a unit whose end is in a later record.
    partial: Vec<u8>,
    plain_output: Vec<u8>,
    sealed_output: Vec<u8>,
}

impl<D: Inside> Tls<D> {
    /// `open` writes what is to be said first.
    pub(super) fn new(
        config: Arc<ClientConfig>,
        open: impl FnOnce(&mut Vec<u8>) -> D,
    ) -> Result<Self> {
        let mut plain_output = Vec::new();
        Ok(Self {
            connection: connect(&config)?,
            config,
            inside: open(&mut plain_output),
            awaits_greeting: D::GREETS_IN_THE_CLEAR,
            partial: Vec::new(),
            plain_output,
            sealed_output: Vec::new(),
        })
    }

    pub(crate) fn plain_output(&mut self) -> &mut Vec<u8> {
        &mut self.plain_output
    }

    fn read(&mut self, mut bytes: &[u8], sink: &mut impl FnMut(Heard<'_>)) -> Result<()> {
        while !bytes.is_empty() && self.connection.read_tls(&mut bytes)? > 0 {
            self.connection.process_new_packets()?;
            let mut reader = self.connection.reader();
            while let Ok(record @ [_, ..]) = reader.fill_buf() {
                let is_joined = !self.partial.is_empty();
                if is_joined {
                    self.partial.extend_from_slice(record);
                }
                let mut rest = if is_joined { &self.partial } else { record };
                while let Some(length) = self.inside.read(rest, &mut self.plain_output, sink) {
                    rest = &rest[length..];
                }
                let length = record.len();
                self.partial = rest.to_vec();
                reader.consume(length);
            }
        }
        Ok(())
    }
}

impl<D: Inside> Protocol for Tls<D> {
    fn handle_input(&mut self, bytes: &mut [u8], _: Instant, mut sink: impl FnMut(Heard<'_>)) {
        if self.awaits_greeting {
            self.awaits_greeting = split_line(bytes).is_none();
        } else if let Err(error) = self.read(bytes, &mut sink) {
            sink(Heard::Closed(format!("TLS failed: {error}")));
        }
    }

    fn handle_time(&mut self, now: Instant, sink: impl FnMut(Heard<'_>)) {
        self.inside.handle_time(now, sink);
    }

    fn bot(&mut self) -> Option<&mut Bot> {
        self.inside.bot()
    }

    fn restart(&mut self) {
        self.connection = connect(&self.config).expect("these settings have worked before");
        self.partial.clear();
        self.plain_output.clear();
        self.sealed_output.clear();
        self.inside.restart(&mut self.plain_output);
    }

    fn output(&mut self) -> &[u8] {
        self.inside.write(&mut self.plain_output);
        if !self.plain_output.is_empty() {
            self.connection
                .writer()
                .write_all(&self.plain_output)
                .expect("its buffer has no limit");
            self.plain_output.clear();
        }
        while !self.awaits_greeting && self.connection.wants_write() {
            self.connection.write_tls(&mut self.sealed_output).expect("a vector takes everything");
        }
        &self.sealed_output
    }

    fn advance_output(&mut self, count: usize) {
        self.sealed_output.drain(..count);
    }
}

fn connect(config: &Arc<ClientConfig>) -> Result<ClientConnection> {
    let mut connection = ClientConnection::new(config.clone(), SERVER_NAME.try_into()?)?;
    connection.set_buffer_limit(None);
    Ok(connection)
}
