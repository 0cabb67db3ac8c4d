//! The C# types of a schema. Each use of one is fully qualified, since a game's names may hide any other.

use heck::ToUpperCamelCase;

use crate::schema::{Body, Content, Field, Schema, Shape, Variant, is_plain};
use crate::source::{emit, join};

const OBJECT_MEMBERS: [&str; 7] = [
    "Equals",
    "Finalize",
    "GetHashCode",
    "GetType",
    "MemberwiseClone",
    "ReferenceEquals",
    "ToString",
];

#[derive(Clone, Copy)]
pub struct Types<'a> {
    pub schema: &'a Schema,
    pub namespace: &'a str,
}

/// The members' names in C#'s style, which no keyword has. One that is taken gets an underscore more.
fn member_names<'a>(owner: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut members: Vec<String> = Vec::new();
    for name in names {
        let mut member = name.to_upper_camel_case();
        if !member.starts_with(char::is_alphabetic) {
            member.insert(0, '_');
        }
        while member == owner || OBJECT_MEMBERS.contains(&&*member) || members.contains(&member) {
            member.push('_');
        }
        members.push(member);
    }
    members
}

pub fn field_names(owner: &str, fields: &[Field]) -> Vec<String> {
    member_names(owner, fields.iter().map(|field| field.name))
}

/// The one property of a variant's class that has no named fields.
pub fn value_name(owner: &str) -> &'static str {
    if owner == "Value" { "Value_" } else { "Value" }
}

impl Types<'_> {
    /// The name of a definition within the namespace, where the codec's class is `Messages`.
    pub fn short_name(self, index: usize) -> String {
        match self.schema.definitions[index].name.as_str() {
            "Messages" => "Messages_".into(),
            name => name.into(),
        }
    }

    /// The names of the variants, and of the one that stands for those of a newer server.
    pub fn variant_names(self, index: usize, variants: &[Variant]) -> (Vec<String>, String) {
        let names = variants.iter().map(|variant| variant.name).chain(["Unknown"]);
        let mut names = member_names(&self.short_name(index), names);
        let unknown = names.pop().expect("it was just added");
        (names, unknown)
    }

    pub fn is_struct(self, shape: &Shape) -> bool {
        match shape {
            Shape::Text | Shape::Bytes { .. } | Shape::List { .. } | Shape::Map(..) => false,
            Shape::Named(index) => {
                matches!(&self.schema.definitions[*index].body, Body::Enum(it) if is_plain(it))
            }
            _ => true,
        }
    }

    pub fn name(self, shape: &Shape) -> String {
        const COLLECTIONS: &str = "global::System.Collections.Generic";
        let of = |shape| self.name(shape);
        match shape {
            Shape::Unit => "global::System.ValueTuple".into(),
            Shape::Bool => "bool".into(),
            Shape::Unsigned { bits } => {
                ["byte", "ushort", "uint", "ulong"][bits.ilog2() as usize - 3].into()
            }
            Shape::Signed { bits } => {
                ["sbyte", "short", "int", "long"][bits.ilog2() as usize - 3].into()
            }
            Shape::Float => "float".into(),
            Shape::Double => "double".into(),
            Shape::Text => "string".into(),
            Shape::Bytes { .. } => "byte[]".into(),
            Shape::List { item, .. } => format!("{COLLECTIONS}.List<{}>", of(item)),
            // C# has no nullable of a nullable.
            Shape::Option(inner) if matches!(**inner, Shape::Option(_)) => {
                format!("global::System.ValueTuple<{}>?", of(inner))
            }
            Shape::Option(inner) => format!("{}?", of(inner)),
            Shape::Tuple(items) if items.len() == 1 => {
                format!("global::System.ValueTuple<{}>", of(&items[0]))
            }
            Shape::Tuple(items) => format!("({})", join(items.iter().map(of))),
            Shape::Map(key, value) => {
                format!("{COLLECTIONS}.Dictionary<{}, {}>", of(key), of(value))
            }
            Shape::Named(index) => {
                format!("global::{}.{}", self.namespace, self.short_name(*index))
            }
        }
    }

    /// An expression that makes a tuple of these shapes from `values`.
    pub fn tuple(self, items: &[Shape], values: String) -> String {
        match items {
            [item] => format!("new global::System.ValueTuple<{}>({values})", self.name(item)),
            _ => format!("({values})"),
        }
    }

    /// What a field holds in a new object, or if an older server has not sent it.
    pub fn zero(self, shape: &Shape) -> String {
        let name = self.name(shape);
        match shape {
            Shape::Text => "\"\"".into(),
            Shape::Bytes { length } => format!("new byte[{}]", length.unwrap_or(0)),
            Shape::List { item, length: Some(length) } => {
                format!("new {name} {{ {} }}", join((0..*length).map(|_| self.zero(item))))
            }
            Shape::Tuple(items) => self.tuple(items, join(items.iter().map(|it| self.zero(it)))),
            Shape::Option(_) => format!("({name})null"),
            _ if self.is_struct(shape) => format!("default({name})"),
            Shape::Named(index) => match &self.schema.definitions[*index].body {
                Body::Struct(_) => format!("new {name}()"),
                Body::Enum(variants) => {
                    format!("new {name}.{}()", self.variant_names(*index, variants).1)
                }
            },
            _ => format!("new {name}()"),
        }
    }

    pub fn declare_all(self, text: &mut String) {
        for (index, definition) in self.schema.definitions.iter().enumerate() {
            let name = self.short_name(index);
            match &definition.body {
                Body::Struct(fields) => {
                    emit!(text, "    public sealed partial class {name}\n    {{");
                    self.declare_fields(text, &name, fields, "        ");
                }
                Body::Enum(variants) if is_plain(variants) => {
                    let (names, unknown) = self.variant_names(index, variants);
                    emit!(text, "    public enum {name}\n    {{");
                    for name in [unknown].iter().chain(&names) {
                        emit!(text, "        {name},");
                    }
                }
                Body::Enum(variants) => {
                    emit!(text, "    public abstract partial class {name}\n    {{");
                    emit!(text, "        private {name}() {{ }}\n");
                    self.declare_variants(text, index, variants);
                }
            }
            emit!(text, "    }}\n");
        }
    }

    fn declare_variants(self, text: &mut String, index: usize, variants: &[Variant]) {
        const INDENT: &str = "            ";
        let base = self.name(&Shape::Named(index));
        let (names, unknown) = self.variant_names(index, variants);
        for (variant, name) in variants.iter().zip(&names) {
            emit!(text, "        public sealed partial class {name} : {base}\n        {{");
            match &variant.content {
                Content::Nothing => {}
                Content::Value(shape) => {
                    let (kind, value) = (self.name(shape), value_name(name));
                    emit!(text, "{INDENT}public {name}({kind} value) {{ {value} = value; }}");
                    emit!(text, "{INDENT}public {kind} {value} {{ get; set; }}");
                }
                Content::Fields(fields) => self.declare_fields(text, name, fields, INDENT),
            }
            emit!(text, "        }}\n");
        }
        emit!(text, "        /// <summary>A variant from a newer server.</summary>");
        emit!(text, "        public sealed class {unknown} : {base} {{ }}");
    }

    fn declare_fields(self, text: &mut String, owner: &str, fields: &[Field], indent: &str) {
        let (mut parameters, mut zeros, mut copies) = (String::new(), String::new(), String::new());
        for (index, (field, name)) in fields.iter().zip(field_names(owner, fields)).enumerate() {
            let kind = self.name(&field.shape);
            emit!(text, "{indent}public {kind} {name} {{ get; set; }}");
            parameters += &format!(", {kind} f{index}");
            zeros += &format!(" this.{name} = {};", self.zero(&field.shape));
            copies += &format!(" this.{name} = f{index};");
        }
        emit!(text, "{indent}public {owner}() {{{zeros} }}");
        emit!(
            text,
            "{indent}internal {owner}(global::{}.Messages.Decoded _{parameters}) {{{copies} }}",
            self.namespace
        );
    }
}
