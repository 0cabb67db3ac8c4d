//! Helpers for reading what a server sends.

use crate::pool::Heard;

/// The line at the front of `bytes` without its CRLF, and what follows it.
#[inline]
pub(super) fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == b'\n')?;
    Some((&bytes[..end.saturating_sub(1)], &bytes[end + 1..]))
}

/// The decimal number that `line` ends in.
#[inline]
pub(super) fn last_number(line: &[u8]) -> usize {
    let digits = line.iter().rev().take_while(|byte| byte.is_ascii_digit()).take(9);
    digits
        .fold((0, 1), |(sum, place), digit| (sum + place * usize::from(digit - b'0'), place * 10))
        .0
}

/// Ends a connection over something that the server should not have said.
#[cold]
pub(super) fn unexpected(said: &[u8], sink: &mut impl FnMut(Heard<'_>)) -> Option<usize> {
    sink(Heard::Closed(format!(
        "the server said \"{}\"",
        said[..said.len().min(200)].escape_ascii()
    )));
    None
}
