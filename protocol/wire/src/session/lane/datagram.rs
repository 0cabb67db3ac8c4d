//! A datagram's bytes: its number in the clear, and then its sealed parts.

use std::time::Duration;

use super::{CpuShortage, LaneKeys};
use crate::codec::{DecodeError, Reader, put_number};
use crate::record::{Cipher, TAG_BYTES};

/// The longest datagram, with its lane id. It fits any IPv6 path, even through a tunnel.
pub const MAX_DATAGRAM_BYTES: usize = 1200;
/// The longest lane id.
pub const MAX_LANE_ID_BYTES: usize = 8;
/// The length of a datagram that holds only a challenge.
pub const CHALLENGE_BYTES: usize = NUMBER_BYTES + 1 + size_of::<Challenge>() + TAG_BYTES;
/// The most that a datagram has beside its frames, with every other part at its longest.
pub(super) const MAX_OVERHEAD_BYTES: usize = 80;
/// The most frame bytes in one datagram.
pub(super) const MAX_RANGE_BYTES: usize = MAX_DATAGRAM_BYTES - MAX_OVERHEAD_BYTES;
const NUMBER_BYTES: usize = 4;
const DELAY_UNIT_MICROS: u64 = 100;
/// A probe is padded by this much, so that the gateway may answer it with a challenge.
const PROBE_PADDING: [u8; size_of::<Challenge>()] = [0; _];

const ACK: u8 = 1;
const PROBE: u8 = 2;
const CHALLENGE: u8 = 4;
const RESPONSE: u8 = 8;
const RANGE: u8 = 16;
const BUSY: u8 = 32;
const OVERLOADED: u8 = 64;

/// Bytes that an end must echo, to prove that it receives at its address.
pub type Challenge = [u8; 8];

/// Which datagrams have arrived, and how much of the stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct DatagramAck {
    pub(super) highest: u32,
    /// Bit `n` is set if datagram `highest - 1 - n` has not arrived.
    pub(super) missing: u64,
    /// How long ago `highest` arrived.
    pub(super) delay: Duration,
    pub(super) position: u64,
    pub(super) window: u32,
}

impl DatagramAck {
    /// Whether the datagram with this number has arrived. `None` if it is too old for `missing`.
    pub(super) fn has_arrived(&self, number: u32) -> Option<bool> {
        match self.highest.checked_sub(number) {
            None => Some(false),
            Some(0) => Some(true),
            Some(age) => self.missing.checked_shr(age - 1).map(|bits| bits & 1 == 0),
        }
    }
}

/// What a datagram holds.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) struct Parts<'a> {
    pub(super) ack: Option<DatagramAck>,
    pub(super) is_probe: bool,
    pub(super) challenge: Option<Challenge>,
    pub(super) response: Option<Challenge>,
    /// A position, and the whole frames that start there.
    pub(super) range: Option<(u64, &'a [u8])>,
    /// Whether its sender is short of CPU.
    pub(super) shortage: Option<CpuShortage>,
    /// For a size probe: the datagram's length without a lane id. A receiver ignores the padding.
    pub(super) padded_to: Option<usize>,
}

impl<'a> Parts<'a> {
    /// Appends the datagram with this number to `out`.
    pub(super) fn seal<C: Cipher>(&self, keys: &LaneKeys, number: u32, out: &mut Vec<u8>) {
        out.extend_from_slice(&number.to_le_bytes());
        let start = out.len();
        self.write(out);
        if let Some(length) = self.padded_to {
            assert!(self.range.is_none(), "the padding would be taken for frames");
            out.resize(start + length - NUMBER_BYTES - TAG_BYTES, 0);
        }
        let tag = keys.seal::<C>(number, &mut out[start..]);
        out.extend_from_slice(&tag);
    }

    fn write(&self, out: &mut Vec<u8>) {
        let flag = |is_present: bool, flag: u8| if is_present { flag } else { 0 };
        out.push(
            flag(self.ack.is_some(), ACK)
                | flag(self.is_probe, PROBE)
                | flag(self.challenge.is_some(), CHALLENGE)
                | flag(self.response.is_some(), RESPONSE)
                | flag(self.range.is_some(), RANGE)
                | flag(self.shortage == Some(CpuShortage::Busy), BUSY)
                | flag(self.shortage == Some(CpuShortage::Overloaded), OVERLOADED),
        );
        if let Some(ack) = self.ack {
            let delay = ack.delay.as_micros() / u128::from(DELAY_UNIT_MICROS);
            put_number(out, ack.highest.into());
            put_number(out, ack.missing);
            put_number(out, u32::try_from(delay).unwrap_or(u32::MAX).into());
            put_number(out, ack.position);
            put_number(out, ack.window.into());
        }
        for challenge in [self.challenge, self.response].iter().flatten() {
            out.extend_from_slice(challenge);
        }
        if let Some((position, frames)) = self.range {
            put_number(out, position);
            out.extend_from_slice(frames);
        } else if self.is_probe {
            out.extend_from_slice(&PROBE_PADDING);
        }
    }

    pub(super) fn read(plain: &'a [u8]) -> Result<Self, DecodeError> {
        let mut body = Reader(plain);
        let flags = body.byte("flags")?;
        let mut parts = Self { is_probe: flags & PROBE != 0, ..Self::default() };
        if flags & OVERLOADED != 0 {
            parts.shortage = Some(CpuShortage::Overloaded);
        } else if flags & BUSY != 0 {
            parts.shortage = Some(CpuShortage::Busy);
        }
        if flags & ACK != 0 {
            parts.ack = Some(read_ack(&mut body)?);
        }
        if flags & CHALLENGE != 0 {
            parts.challenge = Some(read_challenge(&mut body)?);
        }
        if flags & RESPONSE != 0 {
            parts.response = Some(read_challenge(&mut body)?);
        }
        if flags & RANGE != 0 {
            parts.range = Some((body.number("position")?, body.0));
        }
        Ok(parts)
    }
}

/// The number that a datagram claims, if it has a possible length.
pub(super) fn claimed_number(datagram: &[u8]) -> Option<u32> {
    let (number, sealed) = datagram.split_first_chunk()?;
    (TAG_BYTES..=MAX_DATAGRAM_BYTES).contains(&sealed.len()).then(|| u32::from_le_bytes(*number))
}

/// Decrypts a datagram that claims `number` in place. `None` if it is not authentic.
pub(super) fn open<'a, C: Cipher>(
    keys: &LaneKeys,
    number: u32,
    datagram: &'a mut [u8],
) -> Option<&'a [u8]> {
    let sealed = &mut datagram[NUMBER_BYTES..];
    keys.open::<C>(number, sealed).then(|| &sealed[..sealed.len() - TAG_BYTES])
}

fn read_ack(body: &mut Reader<'_>) -> Result<DatagramAck, DecodeError> {
    Ok(DatagramAck {
        highest: body.number("highest")?,
        missing: body.number("missing")?,
        delay: Duration::from_micros(u64::from(body.number::<u32>("delay")?) * DELAY_UNIT_MICROS),
        position: body.number("position")?,
        window: body.number("window")?,
    })
}

fn read_challenge(body: &mut Reader<'_>) -> Result<Challenge, DecodeError> {
    let (challenge, rest) =
        body.0.split_first_chunk().ok_or(DecodeError::Truncated("challenge"))?;
    body.0 = rest;
    Ok(*challenge)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Portable;
    use crate::session::LaneCipher;

    #[test]
    fn the_longest_datagram_fits() {
        let ack = DatagramAck {
            highest: u32::MAX,
            missing: u64::MAX,
            delay: Duration::from_micros(u64::from(u32::MAX) * DELAY_UNIT_MICROS),
            position: u64::MAX >> 8,
            window: u32::MAX,
        };
        let parts = Parts {
            ack: Some(ack),
            is_probe: true,
            challenge: None,
            response: Some([1; 8]),
            range: Some((u64::MAX >> 8, &[7; MAX_RANGE_BYTES])),
            shortage: Some(CpuShortage::Busy),
            padded_to: None,
        };
        let keys = LaneKeys { cipher: LaneCipher::ChaCha, send: [1; 32], receive: [1; 32] };
        let mut datagram = vec![0; MAX_LANE_ID_BYTES];
        parts.seal::<Portable>(&keys, 9, &mut datagram);
        assert!(datagram.len() <= MAX_DATAGRAM_BYTES, "{}", datagram.len());
        let plain = open::<Portable>(&keys, 9, &mut datagram[MAX_LANE_ID_BYTES..]).unwrap();
        assert_eq!(Parts::read(plain), Ok(parts));
    }
}
