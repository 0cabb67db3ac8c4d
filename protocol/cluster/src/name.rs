//! Escapes any name so that it is one token of a NATS subject or key.

use std::fmt::Write;

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_/".contains(&byte)
}

/// Writes each byte of `name` that is not an ASCII letter, a digit, `-`, `_` or `/` as `=` and two
/// upper-case hex digits. So the result has no dot, wildcard or white space.
///
/// ```
/// assert_eq!(fangate_cluster::escape("guild/7"), "guild/7");
/// assert_eq!(fangate_cluster::escape("Ann B.*"), "Ann=20B=2E=2A");
/// ```
pub fn escape(name: &str) -> String {
    name.bytes().fold(String::with_capacity(name.len()), |mut token, byte| {
        if is_plain(byte) {
            token.push(byte.into());
        } else {
            let _ = write!(token, "={byte:02X}");
        }
        token
    })
}

/// The name that [`escape`] turns into `token`, if there is one. No name has a second spelling,
/// which could slip past a NATS permission.
pub fn unescape(token: &str) -> Option<String> {
    let mut parts = token.split('=');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok().filter(|name| escape(name) == token)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_is_one_token_and_comes_back(name in "[ .*>=\r\n\t$a-c\\PC]*") {
            let token = escape(&name);
            prop_assert!(token.bytes().all(|byte| is_plain(byte) || byte == b'='));
            prop_assert_eq!(unescape(&token), Some(name));
        }
    }

    #[test]
    fn no_other_spelling_is_taken() {
        for token in ["=61", "=2e", "=+A", "a.b", "a b", "*", "=", "=2", "=FF", "é", "=é"] {
            assert_eq!(unescape(token), None, "{token}");
        }
    }
}
