//! Reads any serde value from bytes that nobody vouches for.

use std::cell::Cell;

use serde::de::value::StrDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use super::tag::Names;
use super::{Error, Form, MAX_DEPTH, Tag};

const TRUNCATED: Error = Error::Malformed("a value that is cut short");
const LEFT_OVER: Error = Error::Malformed("bytes after the end of a value");
/// These two limit the further passes over one payload.
const MAX_ZEROED_FIELDS: usize = u64::BITS as usize;
const MAX_REREAD_BYTES: usize = 256 << 10;
/// Zeros decode as 0, false, `None`, and an empty text, list, map or struct. These are enough for a large array.
static ZEROS: [u8; 4096] = [0; 4096];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Floats {
    Any,
    Finite,
}

/// A field of a struct, or of a variant of an enum.
#[derive(Clone, Copy)]
struct FieldPath {
    owner: Owner,
    name: &'static str,
}

/// A Rust type, and which variant of it.
type Owner = (&'static str, usize);

/// What all parts of one payload share.
struct Context {
    floats: Floats,
    /// Fields that the sender does not know and that have no default, and so get zero.
    zeroed: Vec<FieldPath>,
    /// The field for lack of which this pass has failed.
    missing: Cell<Option<FieldPath>>,
}

impl Context {
    /// A bit for each of `zeroed` for which this holds.
    #[cold]
    fn zeroed_where(&self, holds: impl Fn(&FieldPath) -> bool) -> u64 {
        self.zeroed.iter().enumerate().map(|(index, field)| u64::from(holds(field)) << index).sum()
    }
}

/// The unread part of one container.
pub(super) struct Decoder<'de> {
    rest: &'de [u8],
    context: &'de Context,
    depth: u32,
    /// What the tag before the next value says of it. Items of lists have no tag.
    tagged_form: Option<Form>,
    /// Whether the decoder reads [`ZEROS`] in place of a field that is missing.
    is_zeroing: bool,
}

impl<'de> Decoder<'de> {
    /// Serde tells that a field has no default only by failing for lack of it. So each such field of a
    /// message from an older sender costs one more pass.
    pub fn read_all<T: DeserializeOwned>(payload: &[u8], floats: Floats) -> Result<T, Error> {
        let mut context = Context { floats, zeroed: Vec::new(), missing: Cell::new(None) };
        loop {
            let mut decoder = Decoder {
                rest: payload,
                context: &context,
                depth: 0,
                tagged_form: None,
                is_zeroing: false,
            };
            let error = match T::deserialize(&mut decoder) {
                Ok(value) if decoder.rest.is_empty() => return Ok(value),
                Ok(_) => return Err(LEFT_OVER),
                Err(error) => error,
            };
            let passes = context.zeroed.len() + 1;
            match context.missing.take() {
                Some(field)
                    if passes <= MAX_ZEROED_FIELDS
                        && passes * payload.len() <= MAX_REREAD_BYTES =>
                {
                    context.zeroed.push(field);
                }
                _ => return Err(error),
            }
        }
    }

    #[inline]
    fn fields<V: Visitor<'de>>(
        &mut self,
        variant: usize,
        names: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let owner = (std::any::type_name::<V::Value>(), variant);
        let outcome = self.within(|decoder| {
            let context = decoder.context;
            let unsent = if context.zeroed.is_empty() {
                0
            } else {
                context.zeroed_where(|it| it.owner == owner)
            };
            visitor.visit_map(Fields { decoder, names, next: 0, unsent })
        });
        if let Err(Error::MissingField(name)) = outcome {
            // The innermost struct is the first to get here.
            let missing = &self.context.missing;
            missing.set(missing.get().or(Some(FieldPath { owner, name })));
        }
        outcome
    }

    #[inline]
    fn expect(&mut self, form: Form) -> Result<&mut Self, Error> {
        match self.tagged_form.take() {
            Some(tagged) if tagged != form => Err(Error::Malformed("a value of another type")),
            _ => Ok(self),
        }
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let Some((bytes, rest)) = self.rest.split_first_chunk() else { return Err(TRUNCATED) };
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline]
    fn varint(&mut self) -> Result<u64, Error> {
        let [mut byte] = self.array()?;
        let mut value = u64::from(byte & 0x7f);
        let mut shift = 0;
        while byte >= 0x80 {
            [byte] = self.array()?;
            shift += 7;
            if shift == 63 && byte > 1 {
                return Err(Error::Malformed("a number of over 64 bits"));
            }
            value |= u64::from(byte & 0x7f) << shift;
        }
        Ok(value)
    }

    #[inline]
    fn sized(&mut self) -> Result<&'de [u8], Error> {
        let length = usize::try_from(self.expect(Form::Sized)?.varint()?).unwrap_or(usize::MAX);
        let Some((bytes, rest)) = self.rest.split_at_checked(length) else { return Err(TRUNCATED) };
        self.rest = rest;
        Ok(bytes)
    }

    /// Has `read` take all that is in the next container.
    #[inline]
    fn within<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::Malformed("values that are nested too deeply"));
        }
        let mut inner = Self { rest: self.sized()?, depth: self.depth + 1, ..*self };
        let value = read(&mut inner)?;
        if inner.rest.is_empty() { Ok(value) } else { Err(LEFT_OVER) }
    }

    #[inline]
    fn tag(&mut self) -> Result<Tag, Error> {
        let tag = Tag::from_bytes(self.array()?);
        self.tagged_form = Some(tag.form()?);
        Ok(tag)
    }

    #[cold]
    fn zero<S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut Self { rest: &ZEROS, is_zeroing: true, ..*self })
    }

    /// Passes over the value whose tag has just been read.
    fn skip(&mut self) -> Result<(), Error> {
        match self.tagged_form.take() {
            Some(Form::Byte) => self.array::<1>().map(drop),
            Some(Form::Varint) => self.varint().map(drop),
            Some(Form::Float) => self.array::<4>().map(drop),
            Some(Form::Double) => self.array::<8>().map(drop),
            Some(Form::Sized) => self.sized().map(drop),
            None => Err(Error::Type("an item of a list cannot be ignored".into())),
        }
    }

    #[inline]
    fn check_float(&self, is_finite: bool) -> Result<(), Error> {
        if is_finite || self.context.floats == Floats::Any {
            Ok(())
        } else {
            Err(Error::Malformed("a float that is not finite"))
        }
    }
}

/// Serde's visitors check that a number fits their type.
macro_rules! forward {
    ($($($method:ident)* => $target:ident,)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$target(visitor)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = Error;

    forward! {
        deserialize_u16 deserialize_u32 => deserialize_u64,
        deserialize_i8 deserialize_i16 deserialize_i32 => deserialize_i64,
        deserialize_char deserialize_string deserialize_identifier => deserialize_str,
        deserialize_byte_buf => deserialize_bytes,
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        let name = std::any::type_name::<V::Value>();
        Err(Error::Type(
            format!("`{name}` has no fixed shape, so it cannot be in a message").into(),
        ))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.skip()?;
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.expect(Form::Byte)?.array()? {
            [byte @ (0 | 1)] => visitor.visit_bool(byte == 1),
            _ => Err(Error::Malformed("a boolean that is neither 0 nor 1")),
        }
    }

    #[inline]
    fn deserialize_u8<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u8(u8::from_le_bytes(self.expect(Form::Byte)?.array()?))
    }

    #[inline]
    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.expect(Form::Varint)?.varint()?)
    }

    #[inline]
    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let zigzag = self.expect(Form::Varint)?.varint()?;
        visitor.visit_i64((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let value = f32::from_le_bytes(self.expect(Form::Float)?.array()?);
        self.check_float(value.is_finite())?;
        visitor.visit_f32(value)
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let value = f64::from_le_bytes(self.expect(Form::Double)?.array()?);
        self.check_float(value.is_finite())?;
        visitor.visit_f64(value)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = str::from_utf8(self.sized()?);
        visitor.visit_borrowed_str(text.map_err(|_| Error::Malformed("text that is not UTF-8"))?)
    }

    #[inline]
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_bytes(self.sized()?)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.within(
            |it| if it.rest.is_empty() { visitor.visit_none() } else { visitor.visit_some(it) },
        )
    }

    /// A newer sender may have put fields here.
    #[inline]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.sized()?;
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.within(|items| visitor.visit_seq(items))
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        if self.is_zeroing { visitor.visit_seq(self) } else { self.deserialize_seq(visitor) }
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.within(|entries| visitor.visit_map(entries))
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.fields(0, names, visitor)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.is_zeroing {
            let cause = format!("the message lacks a field, and the enum `{name}` has no zero");
            return Err(Error::Type(cause.into()));
        }
        self.within(|decoder| visitor.visit_enum(Variant { decoder, name, names, index: 0 }))
    }
}

impl<'de> SeqAccess<'de> for Decoder<'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if self.rest.is_empty() { Ok(None) } else { seed.deserialize(self).map(Some) }
    }
}

impl<'de> MapAccess<'de> for Decoder<'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }
}

struct Fields<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    names: Names,
    /// Fields nearly always come in their order, so this one is tried first.
    next: usize,
    /// A bit for each of the context's `zeroed` that gets zero at the end, unless it comes before that.
    unsent: u64,
}

impl<'de> MapAccess<'de> for Fields<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        while !self.decoder.rest.is_empty() {
            let tag = self.decoder.tag()?;
            let is_next = self.names.get(self.next).is_some_and(|name| tag.is_for(name));
            match if is_next { Some(self.next) } else { tag.find_in(self.names)? } {
                Some(index) => {
                    self.next = index + 1;
                    if self.unsent != 0 {
                        let name = self.names[index];
                        self.unsent &= !self.decoder.context.zeroed_where(|it| it.name == name);
                    }
                    return seed.deserialize(StrDeserializer::new(self.names[index])).map(Some);
                }
                None => self.decoder.skip()?,
            }
        }
        if self.unsent == 0 {
            return Ok(None);
        }
        let index = self.unsent.trailing_zeros();
        self.unsent ^= 1 << index;
        seed.deserialize(StrDeserializer::new(self.decoder.context.zeroed[index as usize].name))
            .map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        if self.decoder.tagged_form.is_some() {
            seed.deserialize(&mut *self.decoder)
        } else {
            self.decoder.zero(seed)
        }
    }
}

struct Variant<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    name: &'static str,
    names: Names,
    /// Which of `names` it is, once its tag has been read.
    index: usize,
}

impl<'de> EnumAccess<'de> for Variant<'_, 'de> {
    type Error = Error;
    type Variant = Self;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> Result<(S::Value, Self), Error> {
        let variant = match self.decoder.tag()?.find_in(self.names)? {
            Some(index) => {
                self.index = index;
                seed.deserialize(StrDeserializer::<Error>::new(self.names[index]))?
            }
            // Only an enum with `#[serde(other)]` takes a name that it does not have.
            None => seed
                .deserialize(StrDeserializer::<Error>::new(""))
                .map_err(|_| Error::UnknownVariant(self.name))?,
        };
        Ok((variant, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_, 'de> {
    type Error = Error;

    #[inline]
    fn unit_variant(self) -> Result<(), Error> {
        self.decoder.skip()
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.decoder)
    }

    #[inline]
    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.decoder.deserialize_seq(visitor)
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(self, names: Names, visitor: V) -> Result<V::Value, Error> {
        self.decoder.fields(self.index, names, visitor)
    }
}
