//! The gateway's TLS records, against OpenSSL. `.ci/tls` runs these.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};

use fangate_wire::Reason;
use fangate_wire::client::ToClient;
use fangate_wire::link::Message;

use super::{Browser, REQUEST, Site};
use crate::support::{BareClient, Heard};

/// A connection through `openssl s_client`.
struct OpenSsl(Child);

impl OpenSsl {
    /// It logs each TLS message to `messages.log` in the gateway's folder.
    fn dial(site: &Site, flags: &str) -> Self {
        let address = site.gateway.ready.websocket_listen[0].to_string();
        let child = Command::new("openssl")
            .current_dir(site.gateway.folder())
            .args(["s_client", "-connect", &address, "-CAfile", "cert.pem", "-verify_return_error"])
            .args(["-quiet", "-no_ign_eof", "-msg", "-msgfile", "messages.log"])
            .args(flags.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        Self(child.expect("openssl is not installed; run .ci/tls"))
    }
}

impl Read for OpenSsl {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.stdout.as_mut().unwrap().read(buffer)
    }
}

impl Write for OpenSsl {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.stdin.as_mut().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for OpenSsl {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn log_in(site: &mut Site, client: OpenSsl, user: &str) -> (Browser, u64) {
    let (browser, head) = Browser::open(Box::new(client), REQUEST);
    site.say_hello(browser, &head, user)
}

/// No byte of the payloads, masked or not, is one of the letters that `s_client` takes as commands.
fn exchange(site: &mut Site, browser: &mut Browser, handle: u64) {
    for payload in [1, 300, 40_000].map(|length| vec![9; length]) {
        browser.write(0x82, &BareClient::frame(0, 2, &payload));
        assert!(site.backend.next() == Heard::Message(handle, 2, payload.clone()));
        site.backend.publish("all", Message::reliable(1, &payload));
        let frame = browser.next_frame();
        assert!(ToClient::decode(&frame) == Ok(ToClient::Message { kind: 1, payload: &payload }));
    }
}

/// Closes the WebSocket, and gives the messages that OpenSSL has received.
fn leave(site: &mut Site, mut browser: Browser, handle: u64) -> Vec<String> {
    browser.write(0x88, &1000u16.to_be_bytes());
    assert_eq!(browser.next_control(), (0x88, 1000u16.to_be_bytes().into()));
    assert_eq!(browser.stream.read(&mut [0]).unwrap(), 0);
    assert_eq!(site.backend.next(), Heard::Detached(handle, Reason::NORMAL));
    let log = std::fs::read_to_string(site.gateway.folder().join("messages.log")).unwrap();
    log.lines().filter(|line| line.starts_with("<<<")).map(String::from).collect()
}

#[test]
#[ignore = "needs openssl; .ci/tls runs it"]
fn every_cipher_of_both_versions_carries_a_session_to_a_clean_end() {
    let mut site = Site::new("auto", true);
    let choices = [
        "-tls1_3 -ciphersuites TLS_AES_128_GCM_SHA256",
        "-tls1_3 -ciphersuites TLS_AES_256_GCM_SHA384",
        "-tls1_3 -ciphersuites TLS_CHACHA20_POLY1305_SHA256",
        "-tls1_3 -record_padding 512",
        // The gateway lacks the first group, so it asks for another `ClientHello`.
        "-tls1_3 -groups ffdhe2048:P-256",
        "-tls1_2 -cipher ECDHE-ECDSA-AES128-GCM-SHA256",
        "-tls1_2 -cipher ECDHE-ECDSA-AES256-GCM-SHA384",
        "-tls1_2 -cipher ECDHE-ECDSA-CHACHA20-POLY1305",
        "-tls1_2 -sess_out session.pem",
        "-tls1_2 -sess_in session.pem",
    ];
    for flags in choices {
        let client = OpenSsl::dial(&site, flags);
        let (mut browser, handle) = log_in(&mut site, client, "ann");
        site.backend.join("all", &[handle]);
        exchange(&mut site, &mut browser, handle);
        let messages = leave(&mut site, browser, handle);
        assert!(messages.last().unwrap().ends_with("close_notify"), "{flags}: {messages:?}");
    }
}

#[test]
#[ignore = "needs openssl; .ci/tls runs it"]
fn a_key_update_is_answered_only_if_it_asks_for_that() {
    let mut site = Site::new("auto", true);
    let mut client = OpenSsl::dial(&site, "-tls1_3");
    let mut remarks = BufReader::new(client.0.stderr.take().unwrap()).lines();
    let (mut browser, handle) = log_in(&mut site, client, "ann");
    site.backend.join("all", &[handle]);
    // The capital letter asks the gateway to change its key too.
    for command in ["K\n", "k\n", "K\n"] {
        browser.stream.write_all(command.as_bytes()).unwrap();
        remarks.find(|remark| remark.as_ref().unwrap() == "KEYUPDATE").unwrap().unwrap();
        exchange(&mut site, &mut browser, handle);
    }
    let messages = leave(&mut site, browser, handle);
    assert_eq!(messages.iter().filter(|line| line.ends_with("KeyUpdate")).count(), 2);
}
