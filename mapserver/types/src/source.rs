//! What the generators of all languages share.

use crate::schema::Shape;

pub const HEADER: &str = "// Generated from the game's Rust types by its `types` subcommand. Change those, and not this file.\n";

/// Appends a formatted line to a `String`.
macro_rules! emit {
    ($text:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $text.push_str(&line);
        $text.push('\n');
    }};
}
pub(crate) use emit;

/// A string literal of both JavaScript and C#, in which no name can end the string or start a comment.
pub fn quote(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() || b" _-.".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("\\u{unit:04x}"),
    };
    format!("\"{}\"", text.encode_utf16().map(escape).collect::<String>())
}

pub fn join(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

/// The shapes that need a function of their own, each with a number. Writing one function may ask for more.
#[derive(Default)]
pub struct Functions {
    shapes: Vec<Shape>,
    written: usize,
}

impl Functions {
    pub fn number(&mut self, shape: &Shape) -> usize {
        self.shapes.iter().position(|it| it == shape).unwrap_or_else(|| {
            self.shapes.push(shape.clone());
            self.shapes.len() - 1
        })
    }

    pub fn contains(&self, shape: &Shape) -> bool {
        self.shapes.contains(shape)
    }

    pub fn next_unwritten(&mut self) -> Option<(usize, Shape)> {
        let shape = self.shapes.get(self.written)?.clone();
        self.written += 1;
        Some((self.written - 1, shape))
    }
}
