//! Writes any serde value. Each method gives the form of what it wrote, for the tag before it.

use serde::Serialize;
use serde::ser::{self, Serializer};

use super::{Error, Form, Tag};

type Written = Result<Form, Error>;

pub(super) struct Encoder<'a>(pub &'a mut Vec<u8>);

impl<'a> Encoder<'a> {
    #[inline]
    fn fixed(self, bytes: &[u8], form: Form) -> Written {
        self.0.extend_from_slice(bytes);
        Ok(form)
    }

    #[inline]
    fn open(self) -> Container<'a> {
        self.0.push(0);
        Container { start: self.0.len(), variant_start: None, payload: self.0 }
    }

    /// An enum is written as a struct whose only field is the variant.
    #[inline]
    fn open_variant(self, variant: &str) -> Container<'a> {
        let Container { payload, start, .. } = self.open();
        payload.extend_from_slice(&Tag::new(variant, Form::Sized).0.to_le_bytes()[..3]);
        Container { variant_start: Some(start), ..Encoder(payload).open() }
    }
}

#[inline]
fn push_varint(payload: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        payload.push(value as u8 | 0x80);
        value >>= 7;
    }
    payload.push(value as u8);
}

/// Puts the length of all from `start` on in the byte before it, and makes room if it needs more.
#[inline]
fn fill_in_length(payload: &mut Vec<u8>, start: usize) {
    let length = payload.len() - start;
    if length < 0x80 {
        payload[start - 1] = length as u8;
    } else {
        fill_in_long_length(payload, start, length);
    }
}

#[inline(never)]
fn fill_in_long_length(payload: &mut Vec<u8>, start: usize, length: usize) {
    payload[start - 1] = length as u8 | 0x80;
    push_varint(payload, length as u64 >> 7);
    let added = payload.len() - start - length;
    payload[start..].rotate_right(added);
}

macro_rules! widen {
    ($($method:ident($type:ty) => $wide:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Written {
            self.$wide(value.into())
        }
    )*};
}

impl<'a> Serializer for Encoder<'a> {
    type Ok = Form;
    type Error = Error;
    type SerializeSeq = Container<'a>;
    type SerializeTuple = Container<'a>;
    type SerializeTupleStruct = Container<'a>;
    type SerializeTupleVariant = Container<'a>;
    type SerializeMap = Container<'a>;
    type SerializeStruct = Container<'a>;
    type SerializeStructVariant = Container<'a>;

    widen! {
        serialize_bool(bool) => serialize_u8,
        serialize_u16(u16) => serialize_u64,
        serialize_u32(u32) => serialize_u64,
        serialize_i8(i8) => serialize_i64,
        serialize_i16(i16) => serialize_i64,
        serialize_i32(i32) => serialize_i64,
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    #[inline]
    fn serialize_u8(self, value: u8) -> Written {
        self.fixed(&[value], Form::Byte)
    }

    #[inline]
    fn serialize_u64(self, value: u64) -> Written {
        push_varint(self.0, value);
        Ok(Form::Varint)
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Written {
        self.serialize_u64(((value << 1) ^ (value >> 63)) as u64)
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Written {
        self.fixed(&value.to_le_bytes(), Form::Float)
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Written {
        self.fixed(&value.to_le_bytes(), Form::Double)
    }

    fn serialize_char(self, value: char) -> Written {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Written {
        self.serialize_bytes(value.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Written {
        push_varint(self.0, value.len() as u64);
        self.fixed(value, Form::Sized)
    }

    #[inline]
    fn serialize_none(self) -> Written {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        let mut option = self.open();
        option.item(value)?;
        option.close()
    }

    #[inline]
    fn serialize_unit(self) -> Written {
        self.fixed(&[0], Form::Sized)
    }

    #[inline]
    fn serialize_unit_struct(self, _: &str) -> Written {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Written {
        self.open_variant(variant).close()
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Written {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Written {
        let mut container = self.open();
        container.field(variant, value)?;
        container.close()
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Container<'a>, Error> {
        Ok(self.open())
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Container<'a>, Error> {
        Ok(self.open())
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Container<'a>, Error> {
        Ok(self.open())
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Container<'a>, Error> {
        Ok(self.open_variant(variant))
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Container<'a>, Error> {
        Ok(self.open())
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Container<'a>, Error> {
        Ok(self.open())
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Container<'a>, Error> {
        Ok(self.open_variant(variant))
    }
}

/// A value of [`Form::Sized`] whose length is not yet known.
pub(super) struct Container<'a> {
    payload: &'a mut Vec<u8>,
    start: usize,
    /// The start of the enum around it, which ends with it.
    variant_start: Option<usize>,
}

impl Container<'_> {
    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        value.serialize(Encoder(self.payload)).map(drop)
    }

    #[inline(always)]
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Error> {
        let tag_start = self.payload.len();
        self.payload.extend_from_slice(&Tag::new(name, Form::Byte).0.to_le_bytes()[..3]);
        let form = value.serialize(Encoder(self.payload))?;
        self.payload[tag_start] |= form as u8;
        Ok(())
    }

    #[inline]
    fn close(self) -> Written {
        fill_in_length(self.payload, self.start);
        if let Some(start) = self.variant_start {
            fill_in_length(self.payload, start);
        }
        Ok(Form::Sized)
    }
}

macro_rules! containers {
    ($($kind:ident { $($method:ident($($name:ident)?) => $writer:ident),* })*) => {$(
        impl ser::$kind for Container<'_> {
            type Ok = Form;
            type Error = Error;

            $(
                #[inline(always)]
                fn $method<T: Serialize + ?Sized>(
                    &mut self,
                    $($name: &'static str,)?
                    value: &T,
                ) -> Result<(), Error> {
                    self.$writer($($name,)? value)
                }
            )*

            #[inline]
            fn end(self) -> Written {
                self.close()
            }
        }
    )*};
}

containers! {
    SerializeSeq { serialize_element() => item }
    SerializeTuple { serialize_element() => item }
    SerializeTupleStruct { serialize_field() => item }
    SerializeTupleVariant { serialize_field() => item }
    SerializeMap { serialize_key() => item, serialize_value() => item }
    SerializeStruct { serialize_field(name) => field }
    SerializeStructVariant { serialize_field(name) => field }
}
