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

#[cfg(test)]
mod tests {
    use fangate_wire::record::Portable;

    use super::*;

    #[test]
    fn both_ciphers_give_the_same_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in (0..300).chain([4096, 65_519]) {
            let (key, nonce) =
                (std::array::from_fn(|_| rng.u8(..)), std::array::from_fn(|_| rng.u8(..)));
            let plain: Vec<u8> = (0..length).map(|_| rng.u8(..)).collect();
            let (mut ours, mut theirs) = (plain.clone(), plain.clone());
            let tags =
                (AwsLc::seal(&key, nonce, &mut ours), Portable::seal(&key, nonce, &mut theirs));
            ours.extend(tags.0);
            theirs.extend(tags.1);
            assert_eq!(ours, theirs);
            assert!(
                AwsLc::open(&key, nonce, &mut theirs) && Portable::open(&key, nonce, &mut ours)
            );
            assert!(ours.starts_with(&plain) && theirs.starts_with(&plain));
        }
    }
}
