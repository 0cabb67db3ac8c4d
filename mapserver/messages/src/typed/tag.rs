//! The three bytes that come before the value of a field or a variant.

use std::cell::RefCell;

use hashbrown::HashMap;

use super::Error;

/// How to find the end of a value without knowing its type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// One byte.
    Byte = 0,
    /// An LEB128 number.
    Varint = 1,
    /// Four bytes.
    Float = 2,
    /// Eight bytes.
    Double = 3,
    /// A varint, and that many bytes.
    Sized = 4,
}

/// 21 bits of a name's hash, above 3 bits of a [`Form`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tag(pub u32);

impl Tag {
    /// The tag of a field or variant with this name.
    #[inline(always)]
    pub fn new(name: &str, form: Form) -> Self {
        Self(hash(name) << 3 | form as u32)
    }

    #[inline]
    pub(super) fn from_bytes([low, middle, high]: [u8; 3]) -> Self {
        Self(u32::from_le_bytes([low, middle, high, 0]))
    }

    #[inline]
    pub(super) fn form(self) -> Result<Form, Error> {
        Ok(match self.0 & 7 {
            0 => Form::Byte,
            1 => Form::Varint,
            2 => Form::Float,
            3 => Form::Double,
            4 => Form::Sized,
            _ => return Err(Error::Malformed("a value of no known form")),
        })
    }

    #[inline]
    pub(super) fn is_for(self, name: &str) -> bool {
        self.0 >> 3 == hash(name)
    }

    /// Which of `names` this tag is for. Each thread hashes a list only once.
    pub(super) fn find_in(self, names: Names) -> Result<Option<usize>, Error> {
        thread_local! {
            static HASHES: RefCell<HashMap<*const [&'static str], Box<[u32]>>> = RefCell::default();
        }
        HASHES.with_borrow_mut(|lists| {
            let find = |hashes: &[u32]| hashes.iter().position(|hash| *hash == self.0 >> 3);
            let address = std::ptr::from_ref(names);
            if let Some(hashes) = lists.get(&address) {
                return Ok(find(hashes));
            }
            if let Some(collision) = find_collision(names) {
                return Err(Error::Type(collision.into()));
            }
            let hashes = names.iter().map(|name| hash(name)).collect();
            Ok(find(lists.entry(address).or_insert(hashes)))
        })
    }
}

/// The fields of a struct or the variants of an enum, as serde gives them.
pub(super) type Names = &'static [&'static str];

/// The top 21 bits of the 32-bit FNV-1a, after one more round with a zero byte, which spreads the last letter.
/// It is always inlined so that the compiler can work it out for a name that is a constant.
#[inline(always)]
fn hash(name: &str) -> u32 {
    const PRIME: u32 = 0x0100_0193;
    let mut hash = 0x811c_9dc5_u32;
    for byte in name.as_bytes() {
        hash = (hash ^ u32::from(*byte)).wrapping_mul(PRIME);
    }
    hash.wrapping_mul(PRIME) >> 11
}

/// Says which two of the names a reader could not tell apart, if any.
pub fn find_collision(names: &[&str]) -> Option<String> {
    let mut seen = HashMap::new();
    names.iter().find_map(|name| {
        let earlier = seen.insert(hash(name), name)?;
        Some(format!("the names `{earlier}` and `{name}` have the same hash: rename the newer one"))
    })
}
