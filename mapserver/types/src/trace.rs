//! Builds the shape of a type by probing each place in it.

use fangate_map_messages::typed::find_collision;
use heck::ToUpperCamelCase;
use serde::de::DeserializeOwned;

use crate::GenerateError;
use crate::probe::{Findings, Named, Names, Node, Step, Stop, probe};
use crate::schema::{Body, Content, Definition, Field, Shape, Variant};

/// More lists, options and tuples within each other than this mean that a newtype contains itself.
const MAX_UNNAMED_DEPTH: usize = 32;

type Traced<T> = Result<T, GenerateError>;

pub struct Tracer<'a> {
    probe: fn(&[Step]) -> Findings,
    definitions: &'a mut Vec<Definition>,
    root_name: &'static str,
}

impl<'a> Tracer<'a> {
    /// Adds the structs and enums in `T` that `definitions` lacks.
    pub fn trace<T: DeserializeOwned>(definitions: &'a mut Vec<Definition>) -> Traced<Shape> {
        Self { probe: probe::<T>, definitions, root_name: std::any::type_name::<T>() }.shape(&[])
    }

    fn error(&self, rust_name: &str, path: &[Step], cause: impl Into<String>) -> GenerateError {
        let root = self.root_name.split('<').next().unwrap_or_default();
        let mut place = root.rsplit("::").next().unwrap_or_default().to_owned();
        for step in path {
            if let Step::Member(name) = step {
                place = format!("{place}.{name}");
            }
        }
        GenerateError { subject: format!("`{rust_name}`, at `{place}`"), cause: cause.into() }
    }

    /// What is at the end of a path, and its Rust type.
    fn node(&self, path: &[Step]) -> Traced<(Node, &'static str)> {
        let Findings { node, rust_name, stop, .. } = (self.probe)(path);
        let cause = match (node, stop) {
            (Some(Node::Unsupported(cause)), _) => cause.to_owned(),
            (Some(node), _) => return Ok((node, rust_name)),
            (None, Some(stop)) => format!(
                "no value of it can be made up, as a map's key or a tuple's item needs ({stop}); \
                use a simpler type here"
            ),
            (None, None) => "its `Deserialize` reads nothing".to_owned(),
        };
        Err(self.error(rust_name, path, cause))
    }

    fn shape(&mut self, path: &[Step]) -> Traced<Shape> {
        let (node, rust_name) = self.node(path)?;
        let unnamed_depth = path.iter().rev().take_while(|it| matches!(it, Step::Item(_))).count();
        if unnamed_depth > MAX_UNNAMED_DEPTH {
            return Err(self.error(rust_name, path, "it contains itself; give it a named field"));
        }
        let mut item = |index| self.shape(&then(path, Step::Item(index)));
        Ok(match node {
            Node::Leaf(shape) => shape,
            Node::Option => Shape::Option(Box::new(item(0)?)),
            Node::List => list(item(0)?, None),
            Node::Tuple { length: 0, .. } => Shape::Unit,
            Node::Tuple { length, is_array: true } => list(item(0)?, Some(length)),
            Node::Tuple { length, .. } => {
                Shape::Tuple((0..length).map(item).collect::<Traced<_>>()?)
            }
            Node::Map => match (item(0)?, item(1)?) {
                (Shape::Option(_), _) => {
                    return Err(self.error(
                        rust_name,
                        path,
                        "in C# a map's key cannot be an option",
                    ));
                }
                (key, value) => Shape::Map(Box::new(key), Box::new(value)),
            },
            Node::Struct(named) => {
                self.define(&named, path, |it| it.fields(named.members, path).map(Body::Struct))?
            }
            Node::Enum(named) => {
                self.define(&named, path, |it| it.variants(&named, path).map(Body::Enum))?
            }
            Node::UnitVariant | Node::StructVariant(_) | Node::Unsupported(_) => {
                unreachable!("`variants` and `node` take these")
            }
        })
    }

    fn define(
        &mut self,
        named: &Named,
        path: &[Step],
        trace_body: impl FnOnce(&mut Self) -> Traced<Body>,
    ) -> Traced<Shape> {
        let rust_name = named.rust_name;
        if let Some(index) = self.definitions.iter().position(|it| it.rust_name == rust_name) {
            return Ok(Shape::Named(index));
        }
        let name = client_name(named);
        if let Some(other) = self.definitions.iter().find(|it| it.name == name) {
            let cause = format!(
                "`{}` is called `{name}` too; give one of them `#[serde(rename = \"…\")]`",
                other.rust_name
            );
            return Err(self.error(rust_name, path, cause));
        }
        // The definition is there before its body, which may refer to it.
        let index = self.definitions.len();
        self.definitions.push(Definition { name, rust_name, body: Body::Struct(Vec::new()) });
        self.definitions[index].body = trace_body(self)?;
        Ok(Shape::Named(index))
    }

    /// Returns each member's first name, and whether it has further ones. Serde lists aliases among
    /// the members, so this groups the names that lead to the same member.
    fn members(&self, names: Names, path: &[Step]) -> Traced<Vec<(&'static str, bool)>> {
        if let Some(collision) = find_collision(names) {
            return Err(self.error(self.node(path)?.1, path, collision));
        }
        let member = |name| (name, (self.probe)(&then(path, Step::Member(name))).member);
        let members: Vec<_> = names.iter().copied().map(member).collect();
        let groups = members.chunk_by(|(_, one), (_, other)| one == other);
        Ok(groups.map(|group| (group[0].0, group.len() > 1)).collect())
    }

    fn fields(&mut self, names: Names, path: &[Step]) -> Traced<Vec<Field>> {
        let mut fields = Vec::new();
        for (mut name, has_alias) in self.members(names, path)? {
            let field_path = then(path, Step::Member(name));
            if has_alias {
                let Findings { stop, rust_name, .. } = (self.probe)(&then(path, Step::Twice(name)));
                let Some(Stop::DuplicateField(main_name)) = stop else {
                    let cause = "the field's name cannot be told from its `#[serde(alias)]`";
                    return Err(self.error(rust_name, &field_path, cause));
                };
                name = main_name;
            }
            fields.push(Field { name, shape: self.shape(&field_path)? });
        }
        Ok(fields)
    }

    fn variants(&mut self, named: &Named, path: &[Step]) -> Traced<Vec<Variant>> {
        if named.members.is_empty() {
            return Err(self.error(named.rust_name, path, "it has no variants; add one"));
        }
        let mut variants = Vec::new();
        for (name, has_alias) in self.members(named.members, path)? {
            let path = &then(path, Step::Member(name));
            if has_alias {
                let cause = "a variant's name cannot be told from its `#[serde(alias)]`; \
                    keep the old name with `#[serde(rename)]`";
                return Err(self.error(named.rust_name, path, cause));
            }
            let content = match self.node(path)?.0 {
                Node::UnitVariant => Content::Nothing,
                Node::StructVariant(names) => Content::Fields(self.fields(names, path)?),
                _ => Content::Value(self.shape(path)?),
            };
            variants.push(Variant { name, content });
        }
        Ok(variants)
    }
}

fn then(path: &[Step], step: Step) -> Vec<Step> {
    [path, &[step]].concat()
}

fn list(item: Shape, length: Option<usize>) -> Shape {
    match item {
        Shape::Unsigned { bits: 8 } => Shape::Bytes { length },
        item => Shape::List { item: Box::new(item), length },
    }
}

/// Serde's name, followed by those of any generic arguments: `Page<game::Lot>` gives `PageLot`.
fn client_name(named: &Named) -> String {
    let arguments = named.rust_name.split_once('<').map_or("", |(_, arguments)| arguments);
    let arguments =
        arguments.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
    let words = arguments.filter_map(|argument| argument.rsplit("::").next());
    let name: String =
        [named.serde_name].into_iter().chain(words).map(str::to_upper_camel_case).collect();
    if name.starts_with(char::is_uppercase) { name } else { format!("_{name}") }
}
