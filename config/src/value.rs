//! The types that a setting can have.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Toml;

/// A setting's type. Flags and variables give it a string.
pub trait Value: Sized {
    /// What stands for it in `--help`.
    const PLACEHOLDER: &'static str;

    /// Reads it, or says what was expected. Paths are relative to `base`.
    fn read(value: &Toml, base: &Path) -> Result<Self, String>;

    /// A value that `read` would take.
    fn show(&self) -> Toml;
}

/// A single value as text.
pub fn text_of(value: &Toml) -> Result<String, String> {
    match value {
        Toml::String(text) => Ok(text.trim().to_owned()),
        Toml::Array(_) | Toml::Table(_) => Err("expected a single value".into()),
        other => Ok(other.to_string()),
    }
}

/// Implements [`Value`] for a type that is parsed from text and displayed as text.
#[macro_export]
macro_rules! text_value {
    ($type:ty, $placeholder:literal, $expected:literal) => {
        $crate::text_value!($type, $placeholder, $expected, |value: &$type| value.to_string());
    };
    ($type:ty, $placeholder:literal, $expected:literal, $show:expr) => {
        impl $crate::Value for $type {
            const PLACEHOLDER: &'static str = $placeholder;

            fn read(
                value: &$crate::Toml,
                _: &::std::path::Path,
            ) -> ::std::result::Result<Self, String> {
                $crate::text_of(value)?.parse().map_err(|_| concat!("expected ", $expected).into())
            }

            fn show(&self) -> $crate::Toml {
                $show(self).into()
            }
        }
    };
}

text_value!(String, "TEXT", "text");
text_value!(SocketAddr, "ADDRESS", "an IP address and a port, such as 127.0.0.1:7400 or [::]:7400");
text_value!(ipnet::IpNet, "RANGE", "an address range, such as 192.0.2.0/24 or 2001:db8::/32");
text_value!(bool, "true|false", "true or false", |value: &bool| *value);
text_value!(usize, "N", "a whole number", |value: &usize| *value as i64);
text_value!(u32, "N", "a whole number", |value: &u32| *value);
text_value!(f32, "NUMBER", "a number", |value: &f32| value.to_string().parse().unwrap_or(f64::NAN));

/// Reads a time such as `1h 30m`, or says what was expected.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text)
        .map_err(|_| r#"expected a time with its unit, such as "16ms" or "10s""#)?;
    // `humantime` takes `M` for months, where people mean minutes.
    if text.contains('M') {
        return Err("`M` is ambiguous; write `m` for minutes, or `months`".into());
    }
    Ok(duration)
}

impl Value for Duration {
    const PLACEHOLDER: &'static str = "TIME";

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        parse_duration(&text_of(value)?)
    }

    fn show(&self) -> Toml {
        humantime::format_duration(*self).to_string().into()
    }
}

/// A number of bytes, such as `1MiB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

impl Value for Size {
    const PLACEHOLDER: &'static str = "SIZE";

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        let size = text_of(value)?
            .parse::<bytesize::ByteSize>()
            .ok()
            .and_then(|size| size.0.try_into().ok());
        size.map(Self).ok_or_else(|| r#"expected a size, such as 512, "64KiB" or "1MiB""#.into())
    }

    fn show(&self) -> Toml {
        let mut units = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter();
        match units.find(|&(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= shift) {
            Some((shift, unit)) => format!("{}{unit}", self.0 >> shift).into(),
            None => (self.0 as i64).into(),
        }
    }
}

impl Value for PathBuf {
    const PLACEHOLDER: &'static str = "PATH";

    fn read(value: &Toml, base: &Path) -> Result<Self, String> {
        match text_of(value)? {
            text if text.is_empty() => Err("expected a path".into()),
            text => std::path::absolute(base.join(text)).map_err(|error| error.to_string()),
        }
    }

    fn show(&self) -> Toml {
        self.display().to_string().into()
    }
}

/// The empty string is `None`.
impl<T: Value> Value for Option<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;

    fn read(value: &Toml, base: &Path) -> Result<Self, String> {
        if value.as_str() == Some("") { Ok(None) } else { T::read(value, base).map(Some) }
    }

    fn show(&self) -> Toml {
        self.as_ref().map_or_else(|| "".into(), T::show)
    }
}

/// An array, a single item, or items in one string with commas between them.
impl<T: Value> Value for Vec<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;

    fn read(value: &Toml, base: &Path) -> Result<Self, String> {
        match value {
            Toml::Array(items) => items.iter().map(|item| T::read(item, base)).collect(),
            Toml::String(text) => text
                .split(',')
                .filter(|item| !item.trim().is_empty())
                .map(|item| T::read(&item.into(), base))
                .collect(),
            single => Ok(vec![T::read(single, base)?]),
        }
    }

    fn show(&self) -> Toml {
        Toml::Array(self.iter().map(T::show).collect())
    }
}
