//! How a field is written in a file, and whether its value is within its range.

use std::marker::PhantomData;
use std::path::Path;
use std::time::Duration;

use crate::paths::folder_of;
use crate::{OutOfRange, Size, Toml, Value};

/// A way to write a field of type `T`. Every [`Value`] is its own notation.
pub trait Notation<T> {
    /// What stands for the value in `--help`.
    const PLACEHOLDER: &'static str;

    /// Reads a value, or says what was expected. Paths are relative to `base`.
    fn parse(value: &Toml, base: &Path) -> Result<T, String>;

    /// A value that `parse` would take.
    fn format(value: &T) -> Toml;

    /// The value when nothing sets it. `file` is the settings file, if there is one.
    fn parse_default(default: &str, file: Option<&Path>) -> Result<T, String> {
        Self::parse(&default.into(), folder_of(file))
    }
}

impl<T: Value> Notation<T> for T {
    const PLACEHOLDER: &'static str = <T as Value>::PLACEHOLDER;

    fn parse(value: &Toml, base: &Path) -> Result<T, String> {
        T::read(value, base)
    }

    fn format(value: &T) -> Toml {
        value.show()
    }
}

impl Notation<u32> for Size {
    const PLACEHOLDER: &'static str = <Self as Value>::PLACEHOLDER;

    fn parse(value: &Toml, base: &Path) -> Result<u32, String> {
        // A size that does not fit is beyond every range, and is refused there with the range.
        Ok(Self::read(value, base)?.0.try_into().unwrap_or(u32::MAX))
    }

    fn format(value: &u32) -> Toml {
        Self(*value as usize).show()
    }
}

/// A limit that is written in the notation `N`, and that 0 lifts.
pub struct ZeroIsNone<N>(PhantomData<N>);

impl<T: Default + PartialEq + Copy, N: Notation<T>> Notation<Option<T>> for ZeroIsNone<N> {
    const PLACEHOLDER: &'static str = N::PLACEHOLDER;

    fn parse(value: &Toml, base: &Path) -> Result<Option<T>, String> {
        Ok(Some(N::parse(value, base)?).filter(|limit| *limit != T::default()))
    }

    fn format(value: &Option<T>) -> Toml {
        N::format(&value.unwrap_or_default())
    }
}

/// A type whose settings can have a range.
pub trait Ranged {
    /// Whether it is from `least` to `most`.
    fn is_between(&self, least: &Self, most: &Self) -> bool;
}

macro_rules! ranged {
    ($($type:ty),*) => {$(
        impl Ranged for $type {
            fn is_between(&self, least: &Self, most: &Self) -> bool {
                (least..=most).contains(&self)
            }
        }
    )*};
}

ranged!(usize, u32, f32, Duration, Size);

/// The range applies only to a value that is present.
impl<T: Ranged> Ranged for Option<T> {
    fn is_between(&self, least: &Self, most: &Self) -> bool {
        let bounds = least.as_ref().zip(most.as_ref());
        let (least, most) = bounds.expect("both ends of a declared range are present");
        self.as_ref().is_none_or(|value| value.is_between(least, most))
    }
}

/// Fails unless `value` is within the range that the setting `name` declares.
pub fn check_range<T: Ranged, N: Notation<T>>(
    name: &'static str,
    value: &T,
    least: &str,
    most: &str,
) -> Result<(), OutOfRange> {
    let bound =
        |text: &str| N::parse(&text.into(), Path::new("")).expect("a declared range is valid");
    if value.is_between(&bound(least), &bound(most)) {
        return Ok(());
    }
    Err(OutOfRange { name, value: N::format(value), expected: format!("from {least} to {most}") })
}
