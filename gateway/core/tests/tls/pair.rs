//! The gateway's TLS, joined in memory to a rustls client.

use std::io::{ErrorKind, Read, Write};
use std::sync::{Arc, LazyLock};

use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use fangate_gateway_core::DetailedReason;
use fangate_gateway_core::websocket::Tls;
use rcgen::{CertifiedKey, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{cipher_suite, default_provider};
use rustls::crypto::cipher::{self, make_tls13_aad};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{
    ClientConfig, ClientConnection, ConnectionTrafficSecrets, RootCertStore, ServerConfig,
    SupportedCipherSuite,
};

static IDENTITY: LazyLock<CertifiedKey<KeyPair>> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["localhost".into()]).unwrap());

/// Every suite that the gateway offers with this certificate: three for each version of TLS.
pub fn suites() -> Vec<SupportedCipherSuite> {
    let mut suites = default_provider().cipher_suites;
    suites.retain(|suite| suite.usable_for_signature_algorithm(rustls::SignatureAlgorithm::ECDSA));
    assert_eq!(suites.len(), 6);
    suites
}

fn provider(suite: SupportedCipherSuite) -> Arc<CryptoProvider> {
    CryptoProvider { cipher_suites: vec![suite], ..default_provider() }.into()
}

pub fn server(suite: SupportedCipherSuite) -> Tls {
    let key = PrivatePkcs8KeyDer::from(IDENTITY.signing_key.serialize_der());
    let mut config = ServerConfig::builder_with_provider(provider(suite))
        .with_protocol_versions(&[suite.version()])
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![IDENTITY.cert.der().clone()], key.into())
        .unwrap();
    config.enable_secret_extraction = true;
    config.send_tls13_tickets = 0;
    Tls::new(Some(&config.into())).unwrap()
}

pub fn client_config(suite: SupportedCipherSuite) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(IDENTITY.cert.der().clone()).unwrap();
    let mut config = ClientConfig::builder_with_provider(provider(suite))
        .with_protocol_versions(&[suite.version()])
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.enable_secret_extraction = true;
    config
}

/// Gives `bytes` to `server` in pieces of `step` bytes. Returns the plaintext, and how it ended.
pub fn feed(server: &mut Tls, bytes: &[u8], step: usize) -> (Vec<u8>, Result<(), DetailedReason>) {
    let mut plain = Vec::new();
    let mut pieces = bytes.chunks(step);
    let outcome = pieces.try_for_each(|piece| server.open(piece, |part| plain.extend(part)));
    (plain, outcome)
}

pub struct Pair {
    pub server: Tls,
    pub client: ClientConnection,
    pub is_closed: bool,
}

impl Pair {
    pub fn unconnected(server: Tls, client: ClientConfig) -> Self {
        let name = "localhost".try_into().unwrap();
        let mut client = ClientConnection::new(client.into(), name).unwrap();
        client.set_buffer_limit(None);
        Self { server, client, is_closed: false }
    }

    pub fn new(suite: SupportedCipherSuite) -> Self {
        let mut pair = Self::unconnected(server(suite), client_config(suite));
        pair.shake_hands(usize::MAX);
        pair
    }

    /// Returns the plaintext that the client had queued.
    pub fn shake_hands(&mut self, step: usize) -> Vec<u8> {
        let mut early = Vec::new();
        while self.client.wants_write() {
            early.extend(self.up(&[], step));
            self.down(&[]).unwrap();
        }
        assert!(!self.client.is_handshaking());
        early
    }

    pub fn client_records(&mut self, plain: &[u8]) -> Vec<u8> {
        self.client.writer().write_all(plain).unwrap();
        let mut records = Vec::new();
        while self.client.wants_write() {
            self.client.write_tls(&mut records).unwrap();
        }
        records
    }

    /// Returns what the server reads when the client sends `plain`.
    pub fn up(&mut self, plain: &[u8], step: usize) -> Vec<u8> {
        let records = self.client_records(plain);
        let (plain, outcome) = feed(&mut self.server, &records, step);
        outcome.unwrap();
        plain
    }

    pub fn server_records(&mut self, plain: &[u8]) -> Vec<u8> {
        let mut records = Vec::new();
        self.server.seal(&mut records, |buffer| buffer.extend(plain));
        records
    }

    /// Returns what the client reads when the server sends `plain`.
    pub fn down(&mut self, plain: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let records = self.server_records(plain);
        self.deliver(&records)
    }

    pub fn deliver(&mut self, mut records: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let mut plain = Vec::new();
        while !records.is_empty() {
            assert!(!self.is_closed, "a record follows the end");
            self.client.read_tls(&mut records).unwrap();
            self.is_closed = self.client.process_new_packets()?.peer_has_closed();
            if let Err(error) = self.client.reader().read_to_end(&mut plain) {
                assert_eq!(error.kind(), ErrorKind::WouldBlock);
            }
        }
        Ok(plain)
    }
}

/// A server in TLS 1.3, and authentic records with these inner plaintexts: content, type and padding.
pub fn server_and_records<'a>(inner: impl IntoIterator<Item = &'a [u8]>) -> (Tls, Vec<u8>) {
    let pair = Pair::new(cipher_suite::TLS13_AES_128_GCM_SHA256);
    let (first, ConnectionTrafficSecrets::Aes128Gcm { key, iv }) =
        pair.client.dangerous_extract_secrets().unwrap().tx
    else {
        panic!("the suite is another");
    };
    let key = LessSafeKey::new(UnboundKey::new(&AES_128_GCM, key.as_ref()).unwrap());
    let mut records = Vec::new();
    for (sequence, inner) in (first..).zip(inner) {
        let header = make_tls13_aad(inner.len() + AES_128_GCM.tag_len());
        let nonce = Nonce::assume_unique_for_key(cipher::Nonce::new(&iv, sequence).0);
        let mut body = inner.to_vec();
        key.seal_in_place_append_tag(nonce, Aad::from(header), &mut body).unwrap();
        records.extend(header);
        records.extend(body);
    }
    (pair.server, records)
}
