//! A deserializer that follows a path into a type, notes what the type asks for there, and stops.
//!
//! Where it must give a value to get further, as for the first item of a tuple on the way to the second,
//! it makes one up.

use std::any::type_name;
use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::value::StrDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use crate::schema::Shape;

/// The depth at which a probe gives up, so that it ends in a type that contains itself without end.
const MAX_DEPTH: usize = 200;

pub type Names = &'static [&'static str];

#[derive(Clone, Copy)]
pub enum Step {
    /// Into an option, a list or a tuple. A map has its key at 0 and its value at 1.
    Item(usize),
    /// Into a field or a variant.
    Member(&'static str),
    /// Supplies a field twice, so that the struct's error reveals the field's main name.
    Twice(&'static str),
}

/// What a type has asked for.
pub enum Node {
    Leaf(Shape),
    Option,
    List,
    Map,
    Tuple { length: usize, is_array: bool },
    Struct(Named),
    Enum(Named),
    UnitVariant,
    StructVariant(Names),
    Unsupported(&'static str),
}

pub struct Named {
    pub serde_name: &'static str,
    pub rust_name: &'static str,
    pub members: Names,
}

/// What one probe has learnt.
#[derive(Default)]
pub struct Findings {
    /// What is at the end of the path, if the probe got there.
    pub node: Option<Node>,
    /// The innermost Rust type that it entered.
    pub rust_name: &'static str,
    /// Stands for the last field or variant on the path. A name and its aliases give the same number.
    pub member: u64,
    pub stop: Option<Stop>,
}

#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("the probe has arrived")]
    Arrived,
    #[error("the field `{0}` came twice")]
    DuplicateField(&'static str),
    #[error("{0}")]
    Refused(String),
}

impl serde::de::Error for Stop {
    fn custom<T: std::fmt::Display>(cause: T) -> Self {
        Self::Refused(cause.to_string())
    }

    fn duplicate_field(name: &'static str) -> Self {
        Self::DuplicateField(name)
    }
}

pub fn probe<T: DeserializeOwned>(path: &[Step]) -> Findings {
    let findings = RefCell::new(Findings { rust_name: type_name::<T>(), ..Findings::default() });
    let stop = T::deserialize(Probe { path: Some(path), depth: 0, findings: &findings }).err();
    Findings { stop, ..findings.into_inner() }
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// The rest of the path, or `None` if this probe makes up a value.
    path: Option<&'a [Step]>,
    depth: usize,
    findings: &'a RefCell<Findings>,
}

impl<'a> Probe<'a> {
    /// At the end of the path, notes `node` and stops the probe. Elsewhere, returns the next step,
    /// if there is one, and the probe for what lies beyond it.
    fn pass(self, node: Node) -> Result<(Option<Step>, Self), Stop> {
        let inner = self.deeper()?;
        match self.path {
            None => Ok((None, inner)),
            Some([step, rest @ ..]) => Ok((Some(*step), Self { path: Some(rest), ..inner })),
            Some([]) => {
                self.findings.borrow_mut().node = Some(node);
                Err(Stop::Arrived)
            }
        }
    }

    fn deeper(self) -> Result<Self, Stop> {
        if self.depth == MAX_DEPTH {
            return Err(Stop::Refused("it contains itself without end".into()));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    fn unsupported<T>(self, cause: &'static str) -> Result<T, Stop> {
        self.pass(Node::Unsupported(cause))?;
        Err(Stop::Refused(cause.into()))
    }

    fn enter<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        let rust_name = type_name::<S::Value>();
        // A type of serde's own would tell the user less than the one around it.
        if !rust_name.contains("::private::") {
            self.findings.borrow_mut().rust_name = rust_name;
        }
        seed.deserialize(self)
    }

    fn name<'de, S: DeserializeSeed<'de>>(self, seed: S, name: &str) -> Result<S::Value, Stop> {
        let member = seed.deserialize(StrDeserializer::<Stop>::new(name))?;
        let mut hasher = DefaultHasher::new();
        std::mem::discriminant(&member).hash(&mut hasher);
        self.findings.borrow_mut().member = hasher.finish();
        Ok(member)
    }

    /// Returns the items of a container. If the path does not lead through it, there are `made_up`
    /// of them.
    fn items(self, node: Node, made_up: usize) -> Result<Items<'a>, Stop> {
        let (step, probe) = self.pass(node)?;
        let left = if let Some(Step::Item(index)) = step { index + 1 } else { made_up };
        Ok(Items { probe, left })
    }

    fn fields<'de, V: Visitor<'de>>(
        self,
        node: Node,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        match self.pass(node)? {
            (Some(Step::Member(name)), probe) => visitor.visit_map(Member { probe, name, left: 1 }),
            (Some(Step::Twice(name)), probe) => {
                visitor.visit_map(Member { probe: Self { path: None, ..probe }, name, left: 2 })
            }
            (_, probe) => visitor.visit_seq(Items { probe, left: count }),
        }
    }
}

macro_rules! leaves {
    ($($($method:ident)*: $shape:expr => $visit:ident($($sample:expr)?),)*) => {
        $(leaves!(@each [$($method)*] $shape, $visit, ($($sample)?));)*
    };
    (@each [$($method:ident)*] $shape:expr, $visit:ident, $arguments:tt) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            self.pass(Node::Leaf($shape))?;
            visitor.$visit $arguments
        }
    )*};
}

macro_rules! unsupported {
    ($($($method:ident)* => $cause:literal,)*) => {$($(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Stop> {
            self.unsupported($cause)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    // The samples suit the commonest types that check their values: `NonZero`, `char` and `Uuid`.
    leaves! {
        deserialize_unit: Shape::Unit => visit_unit(),
        deserialize_bool: Shape::Bool => visit_bool(false),
        deserialize_u8: Shape::Unsigned { bits: 8 } => visit_u8(1),
        deserialize_u16: Shape::Unsigned { bits: 16 } => visit_u16(1),
        deserialize_u32: Shape::Unsigned { bits: 32 } => visit_u32(1),
        deserialize_u64: Shape::Unsigned { bits: 64 } => visit_u64(1),
        deserialize_i8: Shape::Signed { bits: 8 } => visit_i8(1),
        deserialize_i16: Shape::Signed { bits: 16 } => visit_i16(1),
        deserialize_i32: Shape::Signed { bits: 32 } => visit_i32(1),
        deserialize_i64: Shape::Signed { bits: 64 } => visit_i64(1),
        deserialize_f32: Shape::Float => visit_f32(1.0),
        deserialize_f64: Shape::Double => visit_f64(1.0),
        deserialize_char deserialize_str deserialize_string: Shape::Text => visit_str("a"),
        deserialize_bytes deserialize_byte_buf: Shape::Bytes { length: None } => visit_bytes(&[0; 16]),
    }

    unsupported! {
        deserialize_any deserialize_ignored_any =>
            "it has no fixed shape, like a JSON value or an enum with `#[serde(untagged)]` or \
            `#[serde(tag)]`; use a plain enum or struct",
        deserialize_identifier => "it has `#[serde(flatten)]`; use an ordinary field",
        deserialize_u128 deserialize_i128 => "clients have no 128-bit integers; use two of 64 bits",
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self.deeper()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        match self.pass(Node::Option)? {
            (Some(_), inner) => visitor.visit_some(inner),
            (None, _) => visitor.visit_none(),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_seq(self.items(Node::List, 0)?)
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let is_array = type_name::<V::Value>().starts_with('[');
        visitor.visit_seq(self.items(Node::Tuple { length, is_array }, length)?)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_map(self.items(Node::Map, 0)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        serde_name: &'static str,
        members: Names,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let named = Named { serde_name, rust_name: type_name::<V::Value>(), members };
        self.fields(Node::Struct(named), members.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        serde_name: &'static str,
        members: Names,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let named = Named { serde_name, rust_name: type_name::<V::Value>(), members };
        let (step, probe) = self.pass(Node::Enum(named))?;
        let name = match step {
            Some(Step::Member(name)) => name,
            _ => members.first().copied().unwrap_or_default(),
        };
        visitor.visit_enum(Member { probe, name, left: 1 })
    }
}

/// Makes up all items but the last, into which the path leads.
struct Items<'a> {
    probe: Probe<'a>,
    left: usize,
}

impl<'a> Items<'a> {
    fn next(&mut self) -> Option<Probe<'a>> {
        self.left = self.left.checked_sub(1)?;
        Some(Probe { path: self.probe.path.filter(|_| self.left == 0), ..self.probe })
    }
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        self.next().map(|probe| probe.enter(seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for Items<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        // An error names the map and not its key, which in a flattened struct is a type of serde's own.
        self.next().map(|probe| seed.deserialize(probe)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        self.next().ok_or(Stop::Arrived)?.enter(seed)
    }
}

/// One variant, or one field that is given `left` more times.
struct Member<'a> {
    probe: Probe<'a>,
    name: &'static str,
    left: usize,
}

impl<'de> MapAccess<'de> for Member<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        self.probe.name(seed, self.name).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        self.probe.enter(seed)
    }
}

impl<'de, 'a> EnumAccess<'de> for Member<'a> {
    type Error = Stop;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Probe<'a>), Stop> {
        Ok((self.probe.name(seed, self.name)?, self.probe))
    }
}

impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        self.pass(Node::UnitVariant).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        self.enter(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, names: Names, visitor: V) -> Result<V::Value, Stop> {
        self.fields(Node::StructVariant(names), names.len(), visitor)
    }
}
