//! Generates JavaScript and TypeScript, which differ only in the annotations that `/*~…*/` marks.

mod types;

use self::types::{key, needs_wrapping, type_of};
use crate::schema::{Body, Content, Field, Schema, Shape, Variant, is_plain};
use crate::source::{Functions, HEADER, emit, join, quote};

const RUNTIME: &str = include_str!("runtime.js");
const LINTERS: &str = "/* eslint-disable */\n";
/// A variant from a newer server. No Rust name has a `$`.
const UNKNOWN: &str = "\"$unknown\"";
const DECLARED_EXPORTS: &str = "
export declare const CLIENT_KIND: number;
export declare const SERVER_KIND: number;
/** Gives the payload of a message to the rules. Throws a `TypeError` that names a wrong value's place. */
export declare function encode(message: $ClientMessage): globalThis.Uint8Array;
/** Reads a payload from the rules. Throws a `RangeError` if it is no message of theirs. */
export declare function decode(payload: globalThis.Uint8Array): $ServerMessage;
/** Gives each message from the rules to `onMessage`, and returns the means to send to them. */
export declare function connect(client: $Client, onMessage: (message: $ServerMessage) => void, options?: $Options): $Connection;
";
/// The names in `Object.prototype` that do not start with two underscores.
const INHERITED: [&str; 7] = [
    "constructor",
    "hasOwnProperty",
    "isPrototypeOf",
    "propertyIsEnumerable",
    "toLocaleString",
    "toString",
    "valueOf",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    JavaScript,
    TypeScript,
}

pub fn module(schema: &Schema, dialect: Dialect) -> String {
    let generator = Generator::run(schema);
    let mut text = format!("{HEADER}{LINTERS}\n");
    if dialect == Dialect::TypeScript {
        emit!(text, "{}", types::all(schema, &generator.readers));
    }
    emit!(text, "export const CLIENT_KIND = {};", schema.client.kind);
    emit!(text, "export const SERVER_KIND = {};", schema.server.kind);
    let (_introduction, runtime) = RUNTIME.split_at(RUNTIME.find("const $").expect("it has code"));
    let code = format!("{}\n{runtime}", generator.text);
    let mut pieces = code.split(" /*~");
    text.extend(pieces.next());
    for piece in pieces {
        let (annotation, rest) = piece.split_once("*/").expect("each annotation is closed");
        text.extend([if dialect == Dialect::TypeScript { annotation } else { "" }, rest]);
    }
    text
}

pub fn declarations(schema: &Schema) -> String {
    let types = types::all(schema, &Generator::run(schema).readers);
    format!("{HEADER}{LINTERS}\n{types}{DECLARED_EXPORTS}")
}

/// Writes the functions that read and write each shape. In those, `r` is the reader and `w` the
/// writer.
struct Generator<'a> {
    schema: &'a Schema,
    readers: Functions,
    writers: Functions,
    text: String,
}

impl<'a> Generator<'a> {
    fn run(schema: &'a Schema) -> Self {
        let (readers, writers) = Default::default();
        let mut this = Self { schema, readers, writers, text: String::new() };
        emit!(this.text, "\nfunction $readMessage(r /*~: $Reader*/) /*~: $ServerMessage*/ {{");
        emit!(this.text, "  return {};\n}}", this.read(&schema.server.shape));
        emit!(
            this.text,
            "\nfunction $writeMessage(w /*~: $Writer*/, value /*~: $ClientMessage*/) {{"
        );
        emit!(this.text, "  {};\n}}", this.write(&schema.client.shape, "value", "\"a message\""));
        while let Some((number, shape)) = this.readers.next_unwritten() {
            this.define_reader(number, &shape);
        }
        while let Some((number, shape)) = this.writers.next_unwritten() {
            this.define_writer(number, &shape);
        }
        this
    }

    /// An expression that reads a value.
    fn read(&mut self, shape: &Shape) -> String {
        match shape {
            Shape::Unit => "r.unit()".into(),
            Shape::Bool => "r.bool()".into(),
            Shape::Unsigned { bits: 8 } => "r.byte()".into(),
            Shape::Unsigned { bits: 64 } => "r.unsigned64()".into(),
            Shape::Unsigned { bits } => format!("r.unsigned({})", max_of(*bits)),
            Shape::Signed { bits: 64 } => "r.signed64()".into(),
            Shape::Signed { bits } => format!("r.signed({})", max_of(bits - 1)),
            Shape::Float => "r.float()".into(),
            Shape::Double => "r.double()".into(),
            Shape::Text => "r.text()".into(),
            Shape::Bytes { .. } => "r.copy()".into(),
            _ => format!("$read{}(r)", self.readers.number(shape)),
        }
    }

    /// An expression that writes `value`. The expression `place` names it in an error.
    fn write(&mut self, shape: &Shape, value: &str, place: &str) -> String {
        match shape {
            Shape::Unit => "w.push(0)".into(),
            Shape::Bool => format!("w.bool({value}, {place})"),
            Shape::Unsigned { bits: 8 } => format!("w.byte({value}, {place})"),
            Shape::Unsigned { bits: 64 } => format!("w.unsigned64({value}, {place})"),
            Shape::Unsigned { bits } => format!("w.unsigned({value}, {}, {place})", max_of(*bits)),
            Shape::Signed { bits: 64 } => format!("w.signed64({value}, {place})"),
            Shape::Signed { bits } => format!("w.signed({value}, {}, {place})", max_of(bits - 1)),
            Shape::Float => format!("w.float({value}, {place})"),
            Shape::Double => format!("w.double({value}, {place})"),
            Shape::Text => format!("w.text({value}, {place})"),
            Shape::Bytes { length } => format!("w.copy({value}, {}, {place})", or_any(*length)),
            _ => format!("$write{}(w, {value}, {place})", self.writers.number(shape)),
        }
    }

    /// What a field holds if an older server has not sent it.
    fn zero(&self, shape: &Shape) -> String {
        match shape {
            Shape::Unit => "null".into(),
            Shape::Bool => "false".into(),
            Shape::Unsigned { bits: 64 } | Shape::Signed { bits: 64 } => "0n".into(),
            Shape::Unsigned { .. } | Shape::Signed { .. } | Shape::Float | Shape::Double => {
                "0".into()
            }
            Shape::Text => "\"\"".into(),
            Shape::Bytes { length } => format!("new Uint8Array({})", length.unwrap_or(0)),
            Shape::List { item, length } => {
                format!("[{}]", join((0..length.unwrap_or(0)).map(|_| self.zero(item))))
            }
            Shape::Option(_) => "undefined".into(),
            Shape::Tuple(items) => format!("[{}]", join(items.iter().map(|it| self.zero(it)))),
            Shape::Map(..) => "new Map()".into(),
            Shape::Named(index) => match &self.schema.definitions[*index].body {
                Body::Struct(fields) => object(fields, |_, field| self.zero(&field.shape)),
                Body::Enum(variants) if is_plain(variants) => UNKNOWN.into(),
                Body::Enum(_) => format!("{{ type: {UNKNOWN} }}"),
            },
        }
    }

    fn define_reader(&mut self, number: usize, shape: &Shape) {
        let schema = self.schema;
        let name = type_of(schema, shape);
        emit!(self.text, "\nfunction $read{number}(r /*~: $Reader*/) /*~: {name}*/ {{");
        emit!(self.text, "  const end = r.open();");
        let declare = format!("  const value /*~: {name}*/ =");
        match shape {
            Shape::Option(inner) => {
                let read = self.read(inner);
                let some = if needs_wrapping(inner) { format!("[{read}]") } else { read };
                emit!(self.text, "{declare} r.hasMore() ? {some} : undefined;");
            }
            Shape::List { item, .. } => {
                emit!(
                    self.text,
                    "{declare} [];\n  while (r.hasMore()) value.push({});",
                    self.read(item)
                );
            }
            Shape::Tuple(items) => {
                emit!(self.text, "{declare} [{}];", join(items.iter().map(|it| self.read(it))));
            }
            Shape::Map(key, item) => {
                emit!(self.text, "{declare} new Map();");
                emit!(
                    self.text,
                    "  while (r.hasMore()) value.set({}, {});",
                    self.read(key),
                    self.read(item)
                );
            }
            Shape::Named(index) => match &schema.definitions[*index].body {
                Body::Struct(fields) => {
                    emit!(self.text, "{declare} {};", self.read_fields(fields, "  "))
                }
                Body::Enum(variants) => self.read_variants(&name, variants),
            },
            _ => unreachable!("the runtime reads {shape:?}"),
        }
        emit!(self.text, "  r.close(end);\n  return value;\n}}");
    }

    /// Writes the loop that reads the fields, and returns the expression that makes an object of
    /// them.
    fn read_fields(&mut self, fields: &[Field], indent: &str) -> String {
        if !fields.is_empty() {
            emit!(
                self.text,
                "{indent}let {};",
                join((0..fields.len()).map(|index| format!("f{index}")))
            );
        }
        emit!(self.text, "{indent}while (r.hasMore()) {{\n{indent}  const tag = r.tag();");
        emit!(self.text, "{indent}  switch (tag) {{");
        for (index, field) in fields.iter().enumerate() {
            emit!(
                self.text,
                "{indent}    case {:#x}: f{index} = {}; break;",
                field.tag(),
                self.read(&field.shape)
            );
        }
        emit!(self.text, "{indent}    default: r.skip(tag);\n{indent}  }}\n{indent}}}");
        object(fields, |index, field| match field.shape {
            Shape::Option(_) => format!("f{index}"),
            _ => format!("f{index} ?? {}", self.zero(&field.shape)),
        })
    }

    fn read_variants(&mut self, name: &str, variants: &[Variant]) {
        let without_data = |name: &str| {
            if is_plain(variants) { name.to_owned() } else { format!("{{ type: {name} }}") }
        };
        emit!(
            self.text,
            "  let value /*~: {name}*/;\n  const variant = r.tag();\n  switch (variant) {{"
        );
        for variant in variants {
            let (tag, name) = (variant.tag(), quote(variant.name));
            match &variant.content {
                Content::Nothing => {
                    emit!(
                        self.text,
                        "    case {tag:#x}: r.unit(); value = {}; break;",
                        without_data(&name)
                    );
                }
                Content::Value(shape) => {
                    emit!(
                        self.text,
                        "    case {tag:#x}: value = {{ type: {name}, value: {} }}; break;",
                        self.read(shape)
                    );
                }
                Content::Fields(fields) => {
                    emit!(self.text, "    case {tag:#x}: {{\n      const fieldsEnd = r.open();");
                    emit!(
                        self.text,
                        "      value = {{ type: {name}, value: {} }};",
                        self.read_fields(fields, "      ")
                    );
                    emit!(self.text, "      r.close(fieldsEnd);\n      break;\n    }}");
                }
            }
        }
        emit!(self.text, "    default: r.skip(variant); value = {};\n  }}", without_data(UNKNOWN));
    }

    fn define_writer(&mut self, number: usize, shape: &Shape) {
        let schema = self.schema;
        let name = type_of(schema, shape);
        emit!(
            self.text,
            "\nfunction $write{number}(w /*~: $Writer*/, value /*~: {name}*/, place /*~: string*/) {{"
        );
        emit!(self.text, "  const start = w.open();");
        match shape {
            Shape::Option(inner) if needs_wrapping(inner) => {
                emit!(self.text, "  if (value !== undefined) {{\n    w.array(value, 1, place);");
                emit!(self.text, "    {};\n  }}", self.write(inner, "value[0]", "place"));
            }
            Shape::Option(inner) => {
                emit!(
                    self.text,
                    "  if (value !== undefined && value !== null) {};",
                    self.write(inner, "value", "place")
                );
            }
            Shape::List { item, length } => {
                emit!(self.text, "  w.array(value, {}, place);", or_any(*length));
                emit!(
                    self.text,
                    "  for (const item of value) {};",
                    self.write(item, "item", "place")
                );
            }
            Shape::Tuple(items) => {
                emit!(self.text, "  w.array(value, {}, place);", items.len());
                for (index, item) in items.iter().enumerate() {
                    emit!(
                        self.text,
                        "  {};",
                        self.write(item, &format!("value[{index}]"), "place")
                    );
                }
            }
            Shape::Map(key, item) => {
                emit!(self.text, "  if (!(value instanceof Map)) w.fail(place, \"a Map\");");
                emit!(
                    self.text,
                    "  for (const entry of value) {{\n    {};",
                    self.write(key, "entry[0]", "place")
                );
                emit!(self.text, "    {};\n  }}", self.write(item, "entry[1]", "place"));
            }
            Shape::Named(index) => match &schema.definitions[*index].body {
                Body::Struct(fields) => {
                    emit!(self.text, "  w.object(value, place);");
                    self.write_fields(fields, "value", &name, "  ");
                }
                Body::Enum(variants) => self.write_variants(&name, variants),
            },
            _ => unreachable!("the runtime writes {shape:?}"),
        }
        emit!(self.text, "  w.close(start);\n}}");
    }

    fn write_fields(&mut self, fields: &[Field], object: &str, owner: &str, indent: &str) {
        for field @ Field { name, shape } in fields {
            let value = if name.starts_with("__") || INHERITED.contains(name) {
                format!("w.own({object}, {})", quote(name))
            } else {
                format!("{object}[{}]", quote(name))
            };
            let write = self.write(shape, &value, &quote(&format!("{owner}.{name}")));
            emit!(self.text, "{indent}w.tag({:#x}); {write};", field.tag());
        }
    }

    fn write_variants(&mut self, name: &str, variants: &[Variant]) {
        if is_plain(variants) {
            emit!(self.text, "  switch (value) {{");
        } else {
            emit!(self.text, "  w.object(value, place);\n  switch (value.type) {{");
        }
        for variant in variants {
            let place = format!("{name}.{}", variant.name);
            let case = format!("    case {}:", quote(variant.name));
            let tag = format!("w.tag({:#x});", variant.tag());
            match &variant.content {
                Content::Nothing => emit!(self.text, "{case} {tag} w.push(0); break;"),
                Content::Value(shape) => {
                    emit!(
                        self.text,
                        "{case} {tag} {}; break;",
                        self.write(shape, "value.value", &quote(&place))
                    );
                }
                Content::Fields(fields) => {
                    emit!(self.text, "{case} {{\n      w.object(value.value, {});", quote(&place));
                    emit!(self.text, "      {tag}\n      const fieldsStart = w.open();");
                    self.write_fields(fields, "value.value", &place, "      ");
                    emit!(self.text, "      w.close(fieldsStart);\n      break;\n    }}");
                }
            }
        }
        emit!(
            self.text,
            "    default: w.fail(place, {});\n  }}",
            quote(&format!("a variant of {name}"))
        );
    }
}

fn object(fields: &[Field], value: impl Fn(usize, &Field) -> String) -> String {
    let entry = |(index, field): (usize, &Field)| match field.name {
        // Without the brackets, this key would set the object's prototype.
        "__proto__" => format!("[\"__proto__\"]: {}", value(index, field)),
        name => format!("{}: {}", key(name), value(index, field)),
    };
    format!("{{ {} }}", join(fields.iter().enumerate().map(entry)))
}

fn max_of(bits: u32) -> u64 {
    (1 << bits) - 1
}

fn or_any(length: Option<usize>) -> String {
    length.map_or("-1".into(), |length| length.to_string())
}
