//! The field encodings that every frame is made of.

use crate::{MAX_DETAIL_BYTES, Reason};

/// Why a frame could not be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The frame ended before the named field did.
    #[error("the frame ends inside its `{0}` field")]
    Truncated(&'static str),
    /// The named field holds a value that it may not.
    #[error("the frame's `{0}` field is out of range or malformed")]
    Invalid(&'static str),
    /// A peer sent the gateway a frame type that it does not know.
    #[error("unknown frame type {0}")]
    UnknownType(u8),
}

/// Reads fields from the front of a frame. Each call names its field for the error.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn byte(&mut self, field: &'static str) -> Result<u8, DecodeError> {
        let (&byte, rest) = self.0.split_first().ok_or(DecodeError::Truncated(field))?;
        self.0 = rest;
        Ok(byte)
    }

    #[inline]
    pub(crate) fn number<T: TryFrom<u64>>(
        &mut self,
        field: &'static str,
    ) -> Result<T, DecodeError> {
        let mut value = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = self.byte(field)?;
            if shift == 63 && byte > 1 {
                break;
            }
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return T::try_from(value).map_err(|_| DecodeError::Invalid(field));
            }
        }
        Err(DecodeError::Invalid(field))
    }

    pub(crate) fn bytes(&mut self, field: &'static str) -> Result<&'a [u8], DecodeError> {
        let length = self.number(field)?;
        let (bytes, rest) = self.0.split_at_checked(length).ok_or(DecodeError::Truncated(field))?;
        self.0 = rest;
        Ok(bytes)
    }

    pub(crate) fn text(&mut self, field: &'static str) -> Result<&'a str, DecodeError> {
        str::from_utf8(self.bytes(field)?).map_err(|_| DecodeError::Invalid(field))
    }

    pub(crate) fn reason(&mut self) -> Result<Reason, DecodeError> {
        self.number("reason").map(Reason::from_code)
    }

    pub(crate) fn detail(&mut self) -> Result<&'a str, DecodeError> {
        let detail = self.text("detail")?;
        if detail.len() > MAX_DETAIL_BYTES {
            return Err(DecodeError::Invalid("detail"));
        }
        Ok(detail)
    }
}

/// Appends one frame to a buffer. [`Writer::end`] fills in its length.
#[must_use]
pub(crate) struct Writer<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> Writer<'a> {
    #[inline]
    pub(crate) fn begin(out: &'a mut Vec<u8>, frame_type: u8) -> Self {
        let start = out.len();
        out.extend_from_slice(&[0, frame_type]);
        Self { out, start }
    }

    #[inline]
    pub(crate) fn number(self, value: impl Into<u64>) -> Self {
        put_number(self.out, value.into());
        self
    }

    #[inline]
    pub(crate) fn raw(self, bytes: &[u8]) -> Self {
        self.out.extend_from_slice(bytes);
        self
    }

    pub(crate) fn bytes(self, bytes: &[u8]) -> Self {
        self.number(bytes.len() as u64).raw(bytes)
    }

    pub(crate) fn text(self, text: &str) -> Self {
        self.bytes(text.as_bytes())
    }

    pub(crate) fn reason(self, reason: Reason) -> Self {
        self.number(reason.code())
    }

    pub(crate) fn detail(self, detail: &str) -> Self {
        self.text(&detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)])
    }

    #[inline]
    pub(crate) fn end(self) {
        let end = self.out.len();
        let length = end - self.start - 1;
        if length < 0x80 {
            self.out[self.start] = length as u8;
            return;
        }
        // Most frames are short, so only the long ones pay for making room.
        put_number(self.out, length as u64);
        let width = self.out.len() - end;
        let mut prefix = [0; 10];
        prefix[..width].copy_from_slice(&self.out[end..]);
        self.out.copy_within(self.start + 1..end, self.start + width);
        self.out[self.start..self.start + width].copy_from_slice(&prefix[..width]);
        self.out.pop();
    }
}

#[inline]
pub(crate) fn put_number(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
