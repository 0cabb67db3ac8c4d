//! The shapes of a game's messages, independent of any client language.

use fangate_map_messages::typed::{ClientMessage, Form, ServerMessage, Tag};

use crate::script::Dialect;
use crate::source::HEADER;
use crate::trace::Tracer;
use crate::{GenerateError, csharp, script};

/// All types that a game's messages are made of.
#[derive(Debug)]
pub struct Schema {
    pub(crate) client: Root,
    pub(crate) server: Root,
    pub(crate) definitions: Vec<Definition>,
}

/// What one side sends.
#[derive(Debug)]
pub(crate) struct Root {
    pub kind: u32,
    pub shape: Shape,
}

/// A type. Newtypes and tuple structs are the same as their content.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    Unit,
    Bool,
    Unsigned {
        bits: u32,
    },
    Signed {
        bits: u32,
    },
    Float,
    Double,
    Text,
    /// Only an array has a `length`, here and in a list.
    Bytes {
        length: Option<usize>,
    },
    List {
        item: Box<Shape>,
        length: Option<usize>,
    },
    Option(Box<Shape>),
    Tuple(Vec<Shape>),
    Map(Box<Shape>, Box<Shape>),
    /// An index of the schema's definitions.
    Named(usize),
}

/// A struct with named fields, or an enum.
#[derive(Debug)]
pub(crate) struct Definition {
    /// An identifier that does not begin with a lower-case letter, and so is no keyword.
    pub name: String,
    pub rust_name: &'static str,
    pub body: Body,
}

#[derive(Debug)]
pub(crate) enum Body {
    Struct(Vec<Field>),
    Enum(Vec<Variant>),
}

#[derive(Debug)]
pub(crate) struct Field {
    pub name: &'static str,
    pub shape: Shape,
}

#[derive(Debug)]
pub(crate) struct Variant {
    pub name: &'static str,
    pub content: Content,
}

#[derive(Debug)]
pub(crate) enum Content {
    Nothing,
    Value(Shape),
    Fields(Vec<Field>),
}

impl Schema {
    /// The schema of a game whose clients send `C`, and whose rules send `S`.
    pub fn of<C: ClientMessage, S: ServerMessage>() -> Result<Self, GenerateError> {
        let mut definitions = Vec::new();
        let client = Root { kind: C::KIND, shape: Tracer::trace::<C>(&mut definitions)? };
        let server = Root { kind: S::KIND, shape: Tracer::trace::<S>(&mut definitions)? };
        Ok(Self { client, server, definitions })
    }

    /// The kind that clients send, and the name of each variant with the number that `variant_of` gives for it.
    #[doc(hidden)]
    pub fn client_variants(&self) -> (u32, Vec<(u32, &'static str)>) {
        let mut names = Vec::new();
        if let Shape::Named(index) = self.client.shape
            && let Body::Enum(variants) = &self.definitions[index].body
        {
            names.extend(variants.iter().map(|variant| (variant.tag(), variant.name)));
        }
        (self.client.kind, names)
    }

    /// Whether `text` is one of the files below, which may be replaced without loss.
    pub fn has_generated(text: &str) -> bool {
        text.contains(HEADER.trim_end())
    }

    /// A module that a browser loads as it is.
    pub fn javascript(&self) -> String {
        script::module(self, Dialect::JavaScript)
    }

    /// The `.d.ts` file of [`javascript`](Self::javascript).
    pub fn declarations(&self) -> String {
        script::declarations(self)
    }

    /// The same module with its types, in one file.
    pub fn typescript(&self) -> String {
        script::module(self, Dialect::TypeScript)
    }

    /// One file for Unity or .NET, which needs only Fangate's client.
    pub fn csharp(&self, namespace: &str) -> Result<String, GenerateError> {
        csharp::file(self, namespace)
    }
}

impl Shape {
    fn form(&self) -> Form {
        match self {
            Self::Bool | Self::Unsigned { bits: 8 } => Form::Byte,
            Self::Unsigned { .. } | Self::Signed { .. } => Form::Varint,
            Self::Float => Form::Float,
            Self::Double => Form::Double,
            _ => Form::Sized,
        }
    }
}

impl Field {
    pub fn tag(&self) -> u32 {
        Tag::new(self.name, self.shape.form()).0
    }
}

impl Variant {
    pub fn tag(&self) -> u32 {
        match &self.content {
            Content::Value(shape) => Tag::new(self.name, shape.form()).0,
            Content::Nothing | Content::Fields(_) => Tag::new(self.name, Form::Sized).0,
        }
    }
}

/// Whether no variant has data, so that a client needs only the name.
pub(crate) fn is_plain(variants: &[Variant]) -> bool {
    variants.iter().all(|variant| matches!(variant.content, Content::Nothing))
}
