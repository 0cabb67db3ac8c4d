//! Messages that the tests of all languages share.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

use fangate_map_messages::typed::{ClientMessage, ServerMessage};
use serde::{Deserialize, Serialize};

macro_rules! plain {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        $item
    )*};
}

/// A game as it was when its client shipped.
pub mod old {
    plain! {
        pub enum Request { Buy { item: String, count: u32 }, Ranks }
        pub enum Notice { Bought { item: String, count: u32, mood: Mood, tax: u32 }, Page(u32) }
        pub enum Mood { Glad, Sad }
    }
    impl super::ClientMessage for Request {}
    impl super::ServerMessage for Notice {}
}

/// The same game after each change that is allowed, none of them at the end of its type.
pub mod new {
    plain! {
        pub enum Request {
            Dance,
            Ranks { #[serde(default)] page: u32 },
            Buy { coupon: Option<String>, count: u64, gift: bool, item: String },
        }
        pub enum Notice {
            Fireworks { colours: Vec<String> },
            Page(u32),
            Bought { weight: f32, extras: Vec<Extra>, count: u64, odds: f64, mood: Mood, stars: u8, item: String },
        }
        pub enum Mood { Smug, Sad, Glad }
        pub struct Extra { pub name: String }
    }
    impl super::ClientMessage for Request {}
    impl super::ServerMessage for Notice {}
}

plain! {
    /// Every shape, and names that mean something else in JavaScript or C#.
    pub struct Everything {
        pub unsigned: (u8, u16, u32, u64),
        pub signed: (i8, i16, i32, i64),
        pub edges: Vec<i64>,
        pub floats: (f32, f64),
        pub texts: Vec<String>,
        pub letter: char,
        pub bytes: Vec<u8>,
        #[serde(with = "serde_bytes")]
        pub buffer: Vec<u8>,
        pub key: [u8; 4],
        pub position: [f32; 3],
        pub options: Vec<Option<Option<u32>>>,
        pub marker: Option<()>,
        pub by_name: BTreeMap<String, u64>,
        pub by_number: BTreeMap<(NonZeroU16, bool), Vec<Option<String>>>,
        pub forms: Vec<Forms>,
        pub plain: Vec<Messages>,
        pub pages: (Map<u32>, Map<String>),
        pub outcome: Result<Duration, String>,
        pub tree: Tree,
        pub names: Names,
        pub long: (u8, u8, u8, u8, u8, u8, u8, u8, (bool,)),
    }
    #[expect(clippy::enum_variant_names, reason = "C# forbids a member that is named like its class")]
    pub enum Forms {
        Unit,
        Value(Count),
        Tuple(i32, String),
        Struct { r#type: u8, value: bool, unit: Nothing, r#struct: Option<Box<Forms>> },
        Empty {},
        Unknown,
        Forms(Option<Messages>),
    }
    pub enum Messages { #[serde(rename = "default")] Default, #[serde(rename = "a \"b\" */ /*~ ü")] Odd }
    pub struct Count(pub u32);
    pub struct Nothing;
    pub struct Map<T> { pub items: Vec<T> }
    /// Its first variant is no base case.
    pub enum Tree { Branch(Box<Tree>), Leaf }
    pub struct Names {
        #[serde(rename = "__proto__")]
        pub proto: Map<u32>,
        pub constructor: Option<String>,
        pub class: u32,
        pub names: u32,
        pub to_string: u32,
        #[serde(rename = "toString")]
        pub other_to_string: u32,
        #[serde(rename = "2nd-hand")]
        pub second_hand: bool,
        #[serde(alias = "a_former_name", alias = "z_former_name")]
        pub renamed: u32,
    }
}

impl ClientMessage for Everything {
    const KIND: u32 = 200;
}

impl ServerMessage for Everything {
    const KIND: u32 = 200;
}

pub fn everything() -> Everything {
    let fields = Forms::Struct {
        r#type: 7,
        value: true,
        unit: Nothing,
        r#struct: Some(Box::new(Forms::Unit)),
    };
    let numbers = Map { items: vec![1, 2] };
    Everything {
        unsigned: (u8::MAX, u16::MAX, u32::MAX, u64::MAX),
        signed: (i8::MIN, i16::MIN, i32::MIN, i64::MIN),
        edges: vec![0, -1, 1 << 52, (1 << 53) + 1, -(1 << 53) - 1, i64::MAX],
        floats: (1.5, -0.1),
        texts: vec![String::new(), "\u{feff}ü🐺".into(), "a".repeat(127), "é".repeat(9000)],
        letter: '🐺',
        bytes: vec![0, 128, 255],
        buffer: vec![200; 130],
        key: [1, 2, 3, 4],
        position: [1.0, -2.0, 0.25],
        options: vec![None, Some(None), Some(Some(0))],
        marker: Some(()),
        by_name: [("__proto__".into(), 1), ("gold".into(), 2)].into(),
        by_number: [((NonZeroU16::MAX, true), vec![None, Some(String::new())])].into(),
        forms: vec![
            Forms::Unit,
            Forms::Value(Count(3)),
            Forms::Tuple(-4, "four".into()),
            fields,
            Forms::Empty {},
            Forms::Unknown,
            Forms::Forms(Some(Messages::Odd)),
        ],
        plain: vec![Messages::Default, Messages::Odd],
        pages: (numbers.clone(), Map { items: vec!["one".into()] }),
        outcome: Ok(Duration::from_millis(1500)),
        tree: tree(2),
        names: Names {
            proto: numbers,
            constructor: None,
            class: 1,
            names: 2,
            to_string: 3,
            other_to_string: 4,
            second_hand: true,
            renamed: 5,
        },
        long: (1, 2, 3, 4, 5, 6, 7, 8, (true,)),
    }
}

pub fn tree(branches: u32) -> Tree {
    (0..branches).fold(Tree::Leaf, |tree, _| Tree::Branch(Box::new(tree)))
}

/// A struct of which a reader finds only this field.
#[derive(Serialize, Deserialize)]
pub struct OnlyTree {
    pub tree: Tree,
}

/// Payloads that no reader of [`Everything`] may take, each with the cause that it gives.
pub fn malformed() -> Vec<(&'static str, Vec<u8>)> {
    use fangate_map_messages::typed::{Form, Tag, encode};
    let field = |name, form, value: &[u8]| {
        [&[value.len() as u8 + 3], &Tag::new(name, form).0.to_le_bytes()[..3], value].concat()
    };
    vec![
        ("cut short", Vec::new()),
        ("cut short", vec![0xff, 0xff, 0xff, 0xff, 0x07]),
        (
            "cut short",
            field(
                "bytes",
                Form::Sized,
                &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
            ),
        ),
        ("cut short", field("texts", Form::Sized, &[1, 5, b'a', b'b', b'c', b'd', b'e'])),
        ("over 64 bits", vec![0x80; 11]),
        (
            "over 64 bits",
            field(
                "later",
                Form::Varint,
                &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x02],
            ),
        ),
        ("no known form", vec![4, 7, 0, 0, 0]),
        ("not UTF-8", field("texts", Form::Sized, &[2, 1, 0xff])),
        ("neither 0 nor 1", field("by_number", Form::Sized, &[4, 2, 1, 2, 0])),
        ("after the end", field("unsigned", Form::Sized, &[5, 1, 1, 1, 1, 1])),
        ("after the end", [encode(&everything()), vec![0]].concat()),
        ("nested too deeply", encode(&OnlyTree { tree: tree(100) })),
    ]
}
