//! The gateway's TLS records, against rustls. `tests/system/websocket/openssl.rs` has OpenSSL for a client.

mod pair;

use fangate_wire::Reason;
use rustls::crypto::CipherSuiteCommon;
use rustls::crypto::aws_lc_rs::cipher_suite::{
    TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 as TLS12, TLS13_AES_128_GCM_SHA256 as TLS13,
    TLS13_AES_256_GCM_SHA384,
};
use rustls::{AlertDescription, Error, SupportedCipherSuite, Tls12CipherSuite, Tls13CipherSuite};

use self::pair::{Pair, client_config, feed, server, server_and_records, suites};

const WHOLE: usize = usize::MAX;

fn text(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

fn count_records(mut records: &[u8]) -> usize {
    let mut count = 0;
    while let [_, _, _, high, low, rest @ ..] = records {
        records = &rest[usize::from(u16::from_be_bytes([*high, *low]))..];
        count += 1;
    }
    count
}

/// A connection whose server believes that a key may seal only this many records.
fn pair_with_limit(suite: SupportedCipherSuite, confidentiality_limit: u64) -> Pair {
    let limit = |common: &CipherSuiteCommon| CipherSuiteCommon { confidentiality_limit, ..*common };
    let limited = match suite {
        SupportedCipherSuite::Tls13(suite) => {
            let suite = Tls13CipherSuite { common: limit(&suite.common), ..*suite };
            SupportedCipherSuite::Tls13(Box::leak(suite.into()))
        }
        SupportedCipherSuite::Tls12(suite) => {
            let suite = Tls12CipherSuite { common: limit(&suite.common), ..*suite };
            SupportedCipherSuite::Tls12(Box::leak(suite.into()))
        }
    };
    let mut pair = Pair::unconnected(server(limited), client_config(suite));
    pair.shake_hands(WHOLE);
    pair
}

#[test]
fn every_suite_carries_every_length_both_ways() {
    for suite in suites() {
        let mut pair = Pair::new(suite);
        for plain in [0, 1, 300, 16_383, 16_384, 16_385, 32_768, 100_000].map(text) {
            assert!(pair.down(&plain).unwrap() == plain, "{suite:?}, {}", plain.len());
            assert!(pair.up(&plain, WHOLE) == plain, "{suite:?}, {}", plain.len());
        }
    }
}

#[test]
fn data_right_behind_a_fragmented_handshake_arrives_however_it_is_cut() {
    for suite in suites() {
        for step in [1, 7, 100, WHOLE] {
            let mut config = client_config(suite);
            config.max_fragment_size = Some(32);
            let mut pair = Pair::unconnected(server(suite), config);
            std::io::Write::write_all(&mut pair.client.writer(), &text(200)).unwrap();
            assert_eq!(pair.shake_hands(step), text(200), "{suite:?}, {step}");
        }
    }
}

#[test]
fn requests_for_a_new_key_get_one_answer_before_the_next_data() {
    let mut pair = Pair::new(TLS13);
    for _ in 0..100 {
        pair.client.refresh_traffic_keys().unwrap();
        assert_eq!(pair.up(b"under a new key", 3), b"under a new key");
        let records = pair.server_records(b"answer");
        assert_eq!(count_records(&records), 2);
        assert_eq!(pair.deliver(&records).unwrap(), b"answer");
        assert_eq!(count_records(&pair.server_records(b"")), 0);
    }
}

#[test]
fn a_key_is_replaced_at_the_limit_of_its_cipher() {
    let mut pair = pair_with_limit(TLS13, 4);
    let counts = [(); 7].map(|()| {
        let records = pair.server_records(b"tick");
        assert_eq!(pair.deliver(&records).unwrap(), b"tick");
        count_records(&records)
    });
    assert_eq!(counts, [1, 1, 1, 2, 1, 1, 2]);
}

#[test]
fn a_key_is_replaced_in_the_middle_of_a_long_send() {
    let mut pair = pair_with_limit(TLS13, 4);
    let records = pair.server_records(&text(7 << 14));
    assert_eq!(count_records(&records), 7 + 2);
    assert!(pair.deliver(&records).unwrap() == text(7 << 14));
}

#[test]
fn tls_1_2_ends_at_the_limit_of_its_cipher() {
    // `Finished` was the key's first record, and the alert is its last.
    let mut pair = pair_with_limit(TLS12, 4);
    assert_eq!([(); 4].map(|()| pair.down(b"tick").unwrap().len()), [4, 4, 0, 0]);
    assert!(pair.is_closed);
}

#[test]
fn the_last_data_is_followed_by_a_clean_end() {
    for suite in suites() {
        let mut pair = Pair::new(suite);
        let mut records = Vec::new();
        pair.server.seal_last(&mut records, |buffer| buffer.extend(b"bye"));
        assert_eq!(pair.deliver(&records).unwrap(), b"bye");
        assert!(pair.is_closed);
    }
}

#[test]
fn a_clients_clean_end_comes_behind_its_data() {
    for suite in suites() {
        let mut pair = Pair::new(suite);
        let mut records = pair.client_records(b"bye");
        pair.client.send_close_notify();
        records.extend(pair.client_records(b""));
        let (plain, outcome) = feed(&mut pair.server, &records, WHOLE);
        assert_eq!((&plain[..], outcome), (&b"bye"[..], Err(Reason::CONNECTION_LOST.into())));
    }
}

#[test]
fn a_record_with_any_byte_altered_gives_no_data() {
    for suite in suites() {
        for index in 0..Pair::new(suite).client_records(b"hi").len() {
            let mut pair = Pair::new(suite);
            let mut records = pair.client_records(b"hi");
            records[index] ^= 1;
            // A longer length is found out only once that many bytes have come.
            records.extend(pair.client_records(&text(300)));
            let (plain, outcome) = feed(&mut pair.server, &records, WHOLE);
            assert_eq!((plain.len(), outcome.unwrap_err().reason), (0, Reason::BAD_RECORD));
        }
    }
}

#[test]
fn a_repeated_record_is_answered_with_an_alert() {
    for suite in suites() {
        let mut pair = Pair::new(suite);
        let records = pair.client_records(b"once").repeat(2);
        assert_eq!(feed(&mut pair.server, &records, WHOLE).0, b"once");
        assert_eq!(pair.down(b"more"), Err(Error::AlertReceived(AlertDescription::BadRecordMac)));
    }
}

#[test]
fn padding_empty_records_and_a_key_update_in_parts_are_accepted() {
    let inner: [&[u8]; _] =
        [b"a\0\x17\0\0\0", b"\x17", b"\x01\x5a\x15", b"b\x17", b"\x18\0\x16", b"\0\x01\x01\x16"];
    let (mut server, records) = server_and_records(inner);
    assert_eq!(feed(&mut server, &records, WHOLE), (b"a\0b".into(), Ok(())));
    let mut answer = Vec::new();
    server.seal(&mut answer, |_| ());
    assert_eq!(count_records(&answer), 1);
}

#[test]
fn an_authentic_record_that_breaks_the_rules_is_refused_by_name() {
    let too_long = [0x17; (1 << 14) + 2];
    let cases: [(&[&[u8]], &str); _] = [
        (&[b""], "UnexpectedMessage"),
        (&[b"\0\0\0"], "UnexpectedMessage"),
        (&[b"\x01\x14"], "UnexpectedMessage"),
        (&[b"\x16"], "UnexpectedMessage"),
        (&[b"\x01\0\0\0\x16"], "UnexpectedMessage"),
        (&[b"\x18\0\0\x01\0\x18\x16"], "UnexpectedMessage"),
        (&[b"\x18\0\x16", b"data\x17"], "UnexpectedMessage"),
        (&[&b"\x17"[..]; 33], "UnexpectedMessage"),
        (&[b"\x18\0\0\x01\x02\x16"], "IllegalParameter"),
        (&[b"\x01\x15"], "DecodeError"),
        (&[b"\x01\x50\x15"], "the client sent the alert InternalError"),
        (&[&too_long], "RecordOverflow"),
    ];
    for (inner, name) in cases {
        let (mut server, records) = server_and_records(inner.iter().copied());
        let refusal = feed(&mut server, &records, WHOLE).1.unwrap_err();
        assert!(
            refusal.reason == Reason::BAD_RECORD && refusal.detail.ends_with(name),
            "{refusal:?}"
        );
    }
}

#[test]
fn a_client_without_a_common_suite_is_told_so() {
    let mut pair = Pair::unconnected(server(TLS13), client_config(TLS13_AES_256_GCM_SHA384));
    let hello = pair.client_records(b"");
    assert_eq!(
        feed(&mut pair.server, &hello, WHOLE).1.unwrap_err().reason,
        Reason::HANDSHAKE_FAILED
    );
    assert_eq!(pair.down(b"secret"), Err(Error::AlertReceived(AlertDescription::HandshakeFailure)));
}

#[test]
fn cleartext_http_is_refused_at_once() {
    let refusal = feed(&mut server(TLS13), b"GET / HTTP/1.1\r\n", WHOLE).1.unwrap_err();
    assert_eq!(refusal.reason, Reason::HANDSHAKE_FAILED);
}

#[test]
fn a_handshake_message_that_never_ends_is_refused() {
    let mut records = b"\x16\x03\x01\0\x04\x01\0\xff\0".to_vec();
    records.extend(b"\x16\x03\x01\0\x01\0".repeat(12_000));
    let refusal = feed(&mut server(TLS13), &records, 4096).1.unwrap_err();
    assert_eq!(refusal.reason, Reason::HANDSHAKE_FAILED);
}

/// Bytes from anybody, during and after a handshake, never count as data.
#[test]
fn fuzz_raw_records() {
    bolero::check!().for_each(|bytes| {
        let suites = suites();
        let [suite, step, bytes @ ..] = bytes else { return };
        let suite = suites[usize::from(*suite) % suites.len()];
        let framed = [&[0x16, 3, 3, 0, *step], bytes].concat();
        for bytes in [bytes, &framed] {
            for mut server in [server(suite), Pair::new(suite).server] {
                assert_eq!(feed(&mut server, bytes, usize::from(*step) + 1).0, b"");
                server.seal_last(&mut Vec::new(), |buffer| buffer.push(1));
            }
        }
    });
}

/// A real `ClientHello` in many records, with some bytes changed, gives no data and no panic.
#[test]
fn fuzz_handshakes() {
    bolero::check!().for_each(|bytes| {
        let [suite, step, changes @ ..] = bytes else { return };
        let suite = suites()[usize::from(*suite) % suites().len()];
        let mut config = client_config(suite);
        config.max_fragment_size = Some(32 + usize::from(*step));
        let mut pair = Pair::unconnected(server(suite), config);
        let mut hello = pair.client_records(b"").repeat(2);
        for &[place, value] in changes.as_chunks().0.iter().take(usize::from(step % 4)) {
            let index = usize::from(place) % hello.len();
            hello[index] = value;
        }
        assert_eq!(feed(&mut pair.server, &hello, usize::from(*step) + 1).0, b"");
        pair.server.seal_last(&mut Vec::new(), |buffer| buffer.push(1));
    });
}

/// What a client with the key sends means the same however it is cut.
#[test]
fn fuzz_authentic_records() {
    bolero::check!().for_each(|bytes| {
        let Some((&step, bytes)) = bytes.split_first() else { return };
        // Most bytes become those that content types and key updates consist of.
        let common = [0, 1, 0x15, 0x16, 0x17, 0x18, 0xff];
        let bytes = bytes.iter().map(|&byte| *common.get(usize::from(byte % 8)).unwrap_or(&byte));
        let bytes: Vec<u8> = bytes.collect();
        let [cut, whole] = [usize::from(step) + 1, WHOLE].map(|step| {
            let (mut server, records) = server_and_records(bytes.split(|&byte| byte == 0xff));
            feed(&mut server, &records, step)
        });
        assert_eq!(cut, whole);
    });
}
