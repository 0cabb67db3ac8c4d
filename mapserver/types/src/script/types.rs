//! The TypeScript types of a schema.

use super::UNKNOWN;
use crate::schema::{Body, Content, Field, Schema, Shape, is_plain};
use crate::source::{Functions, emit, join, quote};

/// Declares every type of the schema. Only an enum that the client reads, and so is among the
/// `readers`, gets a variant for unknown values.
pub fn all(schema: &Schema, readers: &Functions) -> String {
    let mut text = String::new();
    for (index, definition) in schema.definitions.iter().enumerate() {
        let name = &definition.name;
        let variants = match &definition.body {
            Body::Struct(fields) => {
                emit!(text, "export type {name} = {};\n", object_type(schema, fields));
                continue;
            }
            Body::Enum(variants) => variants,
        };
        let known = variants.iter().map(|variant| (quote(variant.name), &variant.content));
        let unknown =
            readers.contains(&Shape::Named(index)).then(|| (UNKNOWN.into(), &Content::Nothing));
        let choice = |(name, content): (String, &Content)| match content {
            Content::Nothing if is_plain(variants) => format!("\n  | {name}"),
            Content::Nothing => format!("\n  | {{ type: {name} }}"),
            Content::Value(shape) => {
                format!("\n  | {{ type: {name}; value: {} }}", type_of(schema, shape))
            }
            Content::Fields(fields) => {
                format!("\n  | {{ type: {name}; value: {} }}", object_type(schema, fields))
            }
        };
        emit!(
            text,
            "export type {name} ={};\n",
            known.chain(unknown).map(choice).collect::<String>()
        );
    }
    emit!(text, "export type $ClientMessage = {};", type_of(schema, &schema.client.shape));
    emit!(text, "export type $ServerMessage = {};\n", type_of(schema, &schema.server.shape));
    text + include_str!("runtime.d.ts")
}

pub fn type_of(schema: &Schema, shape: &Shape) -> String {
    let of = |shape| type_of(schema, shape);
    match shape {
        Shape::Unit => "null".into(),
        Shape::Bool => "boolean".into(),
        Shape::Unsigned { bits: 64 } | Shape::Signed { bits: 64 } => "bigint".into(),
        Shape::Unsigned { .. } | Shape::Signed { .. } | Shape::Float | Shape::Double => {
            "number".into()
        }
        Shape::Text => "string".into(),
        Shape::Bytes { .. } => "globalThis.Uint8Array".into(),
        Shape::List { item, .. } if matches!(**item, Shape::Option(_)) => {
            format!("({})[]", of(item))
        }
        Shape::List { item, .. } => format!("{}[]", of(item)),
        Shape::Option(inner) if needs_wrapping(inner) => format!("[{}] | undefined", of(inner)),
        Shape::Option(inner) => format!("{} | undefined", of(inner)),
        Shape::Tuple(items) => format!("[{}]", join(items.iter().map(of))),
        Shape::Map(key, value) => format!("globalThis.Map<{}, {}>", of(key), of(value)),
        Shape::Named(index) => schema.definitions[*index].name.clone(),
    }
}

/// Whether an option of this shape needs an array around its value, to tell that from `None`.
pub fn needs_wrapping(inner: &Shape) -> bool {
    matches!(inner, Shape::Option(_) | Shape::Unit)
}

/// A property's name, in quotes if it needs them.
pub fn key(name: &str) -> String {
    let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let starts_well = name.starts_with(|letter: char| !letter.is_ascii_digit());
    if is_word && starts_well { name.to_owned() } else { quote(name) }
}

fn object_type(schema: &Schema, fields: &[Field]) -> String {
    let property = |Field { name, shape }: &Field| {
        let mark = if matches!(shape, Shape::Option(_)) { "?" } else { "" };
        format!("{}{mark}: {}", key(name), type_of(schema, shape))
    };
    format!("{{ {} }}", fields.iter().map(property).collect::<Vec<_>>().join("; "))
}
