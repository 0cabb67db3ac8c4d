//! The gateway's cipher.

use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use fangate_wire::record::{Cipher, TAG_BYTES};

/// ChaCha20-Poly1305 from AWS-LC, several times faster on short records than the portable one.
///
/// The context is made anew for each record. That costs little beside a send, and keeping two per
/// client would take more memory than the rest of an idle client.
#[derive(Debug, Clone, Copy)]
pub struct AwsLc;

fn context(key: &[u8; 32]) -> LessSafeKey {
    LessSafeKey::new(
        UnboundKey::new(&CHACHA20_POLY1305, key).expect("the key has the right length"),
    )
}

impl Cipher for AwsLc {
    fn seal(key: &[u8; 32], nonce: [u8; 12], data: &mut [u8]) -> [u8; TAG_BYTES] {
        let tag = context(key)
            .seal_in_place_separate_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), data)
            .expect("a record is far below the cipher's length limit");
        tag.as_ref().try_into().expect("the tag has the right length")
    }

    fn open(key: &[u8; 32], nonce: [u8; 12], sealed: &mut [u8]) -> bool {
        context(key)
            .open_in_place(Nonce::assume_unique_for_key(nonce), Aad::empty(), sealed)
            .is_ok()
    }
}
