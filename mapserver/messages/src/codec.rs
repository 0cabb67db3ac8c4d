//! The field types of game messages. A game's own messages may use them too.

use glam::Vec3;

/// No float in a message is further from zero than this.
pub const MAX_FLOAT: f32 = 1e6;

/// Why a payload is not a message.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// No message has this kind.
    #[error("no message has kind {0}")]
    UnknownKind(u32),
    /// The payload ends inside a field.
    #[error("the payload ends inside a field")]
    Truncated,
    /// A float is NaN, infinite or beyond [`MAX_FLOAT`].
    #[error("the float {0} is not between -{MAX_FLOAT} and {MAX_FLOAT}")]
    BadFloat(f32),
    /// The named field holds a value that it may not.
    #[error("the field `{0}` holds a value that it may not")]
    BadField(&'static str),
}

/// Takes fields off the front of a payload.
#[derive(Clone, Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Starts at the first byte of `payload`.
    pub fn new(payload: &'a [u8]) -> Self {
        Self(payload)
    }

    /// Reads `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (field, rest) = self.0.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        Ok(*field)
    }

    /// Reads a byte.
    #[inline]
    pub fn u8(&mut self) -> Result<u8, DecodeError> {
        self.array().map(u8::from_le_bytes)
    }

    /// Reads a little-endian `u16`.
    #[inline]
    pub fn u16(&mut self) -> Result<u16, DecodeError> {
        self.array().map(u16::from_le_bytes)
    }

    /// Reads a little-endian `u32`.
    #[inline]
    pub fn u32(&mut self) -> Result<u32, DecodeError> {
        self.array().map(u32::from_le_bytes)
    }

    /// Reads a little-endian `u64`.
    pub fn u64(&mut self) -> Result<u64, DecodeError> {
        self.array().map(u64::from_le_bytes)
    }

    /// Reads an LEB128 number of at most 32 bits.
    #[inline]
    pub fn varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0_u64;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| DecodeError::BadField("varint"));
            }
        }
        Err(DecodeError::BadField("varint"))
    }

    /// Reads a varint that numbers an entry of the catalog.
    #[inline]
    pub fn index(&mut self) -> Result<u16, DecodeError> {
        u16::try_from(self.varint()?).map_err(|_| DecodeError::BadField("index"))
    }

    /// Reads a float, and refuses one that could make later arithmetic overflow.
    #[inline]
    pub fn f32(&mut self) -> Result<f32, DecodeError> {
        let value = f32::from_le_bytes(self.array()?);
        if value.abs() <= MAX_FLOAT { Ok(value) } else { Err(DecodeError::BadFloat(value)) }
    }

    /// Reads three floats.
    #[inline]
    pub fn vec3(&mut self) -> Result<Vec3, DecodeError> {
        Ok(Vec3::new(self.f32()?, self.f32()?, self.f32()?))
    }

    /// Reads a varint length and that many bytes.
    pub fn bytes(&mut self) -> Result<&'a [u8], DecodeError> {
        let length = self.varint()? as usize;
        let (field, rest) = self.0.split_at_checked(length).ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        Ok(field)
    }

    /// Reads UTF-8 text of at most `max_bytes`.
    pub fn text(&mut self, max_bytes: usize) -> Result<&'a str, DecodeError> {
        let text = str::from_utf8(self.bytes()?).ok().filter(|text| text.len() <= max_bytes);
        text.ok_or(DecodeError::BadField("text"))
    }
}

/// Appends fields to a payload. Each method mirrors one of [`Reader`].
#[derive(Debug)]
pub struct Writer<'a>(&'a mut Vec<u8>);

impl<'a> Writer<'a> {
    /// Empties `payload` and starts writing to it.
    #[inline]
    pub fn new(payload: &'a mut Vec<u8>) -> Self {
        payload.clear();
        Self(payload)
    }

    /// Writes `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self, bytes: [u8; N]) -> &mut Self {
        self.0.extend_from_slice(&bytes);
        self
    }

    /// Writes a byte.
    #[inline]
    pub fn u8(&mut self, value: u8) -> &mut Self {
        self.array([value])
    }

    /// Writes a little-endian `u16`.
    #[inline]
    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.array(value.to_le_bytes())
    }

    /// Writes a little-endian `u32`.
    #[inline]
    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.array(value.to_le_bytes())
    }

    /// Writes a little-endian `u64`.
    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.array(value.to_le_bytes())
    }

    /// Writes an LEB128 number.
    #[inline]
    pub fn varint(&mut self, value: impl Into<u32>) -> &mut Self {
        let mut value = value.into();
        while value >= 0x80 {
            self.u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.u8(value as u8)
    }

    /// Writes a float.
    #[inline]
    pub fn f32(&mut self, value: f32) -> &mut Self {
        self.array(value.to_le_bytes())
    }

    /// Writes three floats.
    #[inline]
    pub fn vec3(&mut self, value: Vec3) -> &mut Self {
        self.f32(value.x).f32(value.y).f32(value.z)
    }

    /// Writes a varint length and the bytes.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.varint(bytes.len() as u32);
        self.0.extend_from_slice(bytes);
        self
    }

    /// Writes text.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }
}
