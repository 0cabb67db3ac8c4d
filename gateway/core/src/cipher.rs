//! The gateway's ciphers.

use aws_lc_rs::aead::{
    AES_256_GCM, Aad, Algorithm, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey,
};
use fangate_wire::record::{Cipher, Portable, TAG_BYTES};

/// The ciphers of AWS-LC, several times faster on short records than the portable ones.
///
/// The context is made anew for each record and datagram. One for AES takes 630 bytes, so keeping
/// two per client would make an idle client over half as large again. Nor would it be much faster:
/// among thousands of clients a kept context has left the cache by its next use, and fetching it
/// costs about as much as expanding the key.
#[derive(Debug, Clone, Copy)]
pub struct AwsLc;

impl Cipher for AwsLc {
    fn seal(key: &[u8; 32], nonce: [u8; 12], data: &mut [u8]) -> [u8; TAG_BYTES] {
        seal_with(&CHACHA20_POLY1305, key, nonce, data)
    }

    fn open(key: &[u8; 32], nonce: [u8; 12], sealed: &mut [u8]) -> bool {
        open_with(&CHACHA20_POLY1305, key, nonce, sealed)
    }

    fn offers_aes() -> bool {
        Portable::offers_aes()
    }

    fn seal_aes(key: &[u8; 32], nonce: [u8; 12], data: &mut [u8]) -> [u8; TAG_BYTES] {
        seal_with(&AES_256_GCM, key, nonce, data)
    }

    fn open_aes(key: &[u8; 32], nonce: [u8; 12], sealed: &mut [u8]) -> bool {
        open_with(&AES_256_GCM, key, nonce, sealed)
    }
}

pub(crate) fn context(algorithm: &'static Algorithm, key: &[u8]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(algorithm, key).expect("the key has the right length"))
}

fn seal_with(
    algorithm: &'static Algorithm,
    key: &[u8; 32],
    nonce: [u8; 12],
    data: &mut [u8],
) -> [u8; TAG_BYTES] {
    let tag = context(algorithm, key)
        .seal_in_place_separate_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), data)
        .expect("a record is far below the cipher's length limit");
    tag.as_ref().try_into().expect("the tag has the right length")
}

fn open_with(
    algorithm: &'static Algorithm,
    key: &[u8; 32],
    nonce: [u8; 12],
    sealed: &mut [u8],
) -> bool {
    context(algorithm, key)
        .open_in_place(Nonce::assume_unique_for_key(nonce), Aad::empty(), sealed)
        .is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    type Seal = fn(&[u8; 32], [u8; 12], &mut [u8]) -> [u8; TAG_BYTES];
    type Open = fn(&[u8; 32], [u8; 12], &mut [u8]) -> bool;

    fn compare(implementations: [(Seal, Open); 2]) {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in (0..300).chain([4096, 65_519]) {
            let key = std::array::from_fn(|_| rng.u8(..));
            let nonce = std::array::from_fn(|_| rng.u8(..));
            let plain: Vec<u8> = (0..length).map(|_| rng.u8(..)).collect();
            let [ours, theirs] = implementations.map(|(seal, _)| {
                let mut data = plain.clone();
                let tag = seal(&key, nonce, &mut data);
                [&data[..], &tag].concat()
            });
            assert_eq!(ours, theirs);
            for (_, open) in implementations {
                let mut opened = ours.clone();
                assert!(open(&key, nonce, &mut opened) && opened.starts_with(&plain));
                let mut altered = ours.clone();
                altered[rng.usize(..ours.len())] ^= 1;
                assert!(!open(&key, nonce, &mut altered));
            }
        }
    }

    #[test]
    fn both_implementations_give_the_same_bytes() {
        compare([(AwsLc::seal, AwsLc::open), (Portable::seal, Portable::open)]);
        compare([(AwsLc::seal_aes, AwsLc::open_aes), (Portable::seal_aes, Portable::open_aes)]);
    }
}
