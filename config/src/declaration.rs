//! How a setting is declared. Its key, flag, variable, help, range, row in the manual and the way
//! in which it is changed all come from that one declaration.

use std::collections::BTreeMap;
use std::path::Path;

use crate::{Error, Secret, Sources, Toml, Value, read_text};

/// The least that it takes to change a setting of a running server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// `fangate ctl reload`.
    Reload,
    /// `fangate ctl upgrade`, to the same binary or another.
    Upgrade,
    /// A stop and a start.
    Restart,
}

impl Change {
    /// The name in the manual and in `--help`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Reload => "reload",
            Self::Upgrade => "upgrade",
            Self::Restart => "restart",
        }
    }

    fn instruction(self) -> &'static str {
        match self {
            Self::Reload => "`fangate ctl reload`",
            Self::Upgrade => "`fangate ctl upgrade` or a restart",
            Self::Restart => "a restart",
        }
    }
}

/// One setting's declaration.
#[derive(Debug, Clone, Copy)]
pub struct Setting {
    /// The setting's key in the file.
    pub name: &'static str,
    /// The heading under which the manual and `--help` list it.
    pub section: &'static str,
    /// What it does.
    pub help: &'static str,
    /// The value when nothing sets it, as a flag would give it.
    pub default: &'static str,
    /// The setting's least and greatest values, if it has any.
    pub range: Option<(&'static str, &'static str)>,
    /// What it takes to change it.
    pub change: Change,
    /// What stands for its value in `--help`.
    pub placeholder: &'static str,
}

impl Setting {
    /// Whether it holds one or more [`Secret`]s.
    pub fn is_secret(&self) -> bool {
        self.placeholder == <Secret as Value>::PLACEHOLDER
    }
}

/// A setting that a release had. Its key, flag and variable are still accepted, with a warning.
#[derive(Debug, Clone, Copy)]
pub struct RemovedSetting {
    /// The setting's key in the file.
    pub name: &'static str,
    /// What has taken its place.
    pub reason: &'static str,
}

/// A value that is outside its setting's range.
#[derive(Debug, Clone)]
pub struct OutOfRange {
    /// The setting's key.
    pub name: &'static str,
    /// The value, as a file would have it.
    pub value: Toml,
    /// The range, such as `from 1 to 256`.
    pub expected: String,
}

/// Values as a file would have them, by their settings' names.
pub type Values = BTreeMap<String, String>;

/// A group of settings. [`settings!`](crate::settings) implements it.
pub trait Settings: Sized {
    /// Every setting.
    fn table() -> Vec<Setting>;

    /// Every setting that has been removed.
    fn removed() -> Vec<RemovedSetting>;

    /// The tables of its file that others read.
    fn tables() -> &'static [&'static str];

    /// Takes each setting from `sources`, without looking at its range.
    fn read_unchecked(sources: &Sources) -> Result<Self, Error>;

    /// Each value, in the order of the table.
    fn values(&self) -> Vec<Toml>;

    /// Finds the first value that is outside its range.
    fn check_ranges(&self) -> Result<(), OutOfRange>;

    /// Takes each setting from `sources`, and warns of those that have been removed.
    fn read(sources: &Sources) -> Result<Self, Error> {
        let settings = Self::read_unchecked(sources)?;
        settings.check_ranges().map_err(|fault| {
            sources.blame(fault.name, &format!("it must be {}", fault.expected))
        })?;
        for warning in sources.warnings(&Self::removed()) {
            crate::early_warnings::warn_once_installed(warning);
        }
        Ok(settings)
    }

    /// The settings when nothing sets any.
    fn defaults() -> Self {
        Self::read(&Sources::default()).expect("every default is valid")
    }

    /// Reads a file, and neither flags nor variables.
    fn from_file(path: &Path) -> Result<Self, Error> {
        Self::from_toml(&read_text(path)?, path)
    }

    /// Reads `text` as if it were the file at `path`.
    fn from_toml(text: &str, path: &Path) -> Result<Self, Error> {
        Self::read(&Sources::from_toml::<Self>(text, path)?)
    }

    /// The settings in force, as a file. Keys appear as their paths, so it holds no secret.
    fn to_toml(&self) -> String {
        let rows = Self::table().into_iter().zip(self.values());
        rows.map(|(setting, value)| format!("{} = {value}\n", setting.name)).collect()
    }

    /// The names of the settings that have another value in `other`.
    fn differences(&self, other: &Self) -> Vec<&'static str> {
        let pairs = Self::table().into_iter().zip(self.values().into_iter().zip(other.values()));
        pairs
            .filter(|(_, (ours, theirs))| ours != theirs)
            .map(|(setting, _)| setting.name)
            .collect()
    }

    /// The values that `change` is not enough to alter.
    fn values_fixed_during(&self, change: Change) -> Values {
        let rows = Self::table().into_iter().zip(self.values());
        rows.filter(|(setting, _)| setting.change > change)
            .map(|(setting, value)| (setting.name.to_owned(), value.to_string()))
            .collect()
    }

    /// Fails if a value differs from that in `fixed`, which a running server took from
    /// [`values_fixed_during`](Self::values_fixed_during).
    fn check_unchanged(&self, fixed: &Values) -> Result<(), Error> {
        for (setting, value) in Self::table().into_iter().zip(self.values()) {
            let new = value.to_string();
            if let Some(old) = fixed.get(setting.name).filter(|old| **old != new) {
                return Err(Error(format!(
                    "`{}` has changed from {old} to {new}, which takes {}",
                    setting.name,
                    setting.change.instruction()
                )));
            }
        }
        Ok(())
    }
}

/// Declares a struct of settings. `docs/game/settings.md` has an example.
///
/// A setting is its doc comment, which is its help text, and then
/// `name: Type = "default", between "least" and "most", by Reload;`. The range is optional, and `by`
/// names a [`Change`]. `name: Type as Other` reads the field in another [`Notation`](crate::Notation).
/// `["Heading"]` starts a section.
///
/// After the struct, `includes { field: Type; }` adds the settings of another such struct under
/// their own names, and `removed { name: "what has taken its place"; }` lists keys that still load.
/// `tables { name; }` lets the file have a table that others read.
#[macro_export]
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $(
                [$section:literal]
                $(
                    $(#[doc = $help:literal])+
                    $field:ident: $type:ty $(as $notation:ty)? = $default:literal,
                    $(between $least:literal and $most:literal,)?
                    by $change:ident;
                )+
            )+
        }
        $(includes { $($(#[$part_attribute:meta])* $part:ident: $part_type:ty;)+ })?
        $(removed { $($removed:ident: $reason:literal;)* })?
        $(tables { $($table:ident;)* })?
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone)]
        #[non_exhaustive]
        $visibility struct $name {
            $($($(#[doc = $help])+ pub $field: $type,)+)+
            $($($(#[$part_attribute])* pub $part: $part_type,)+)?
        }

        impl $crate::Settings for $name {
            fn table() -> Vec<$crate::Setting> {
                let own = vec![$($($crate::Setting {
                    name: stringify!($field),
                    section: $section,
                    help: concat!($($help),+).trim(),
                    default: $default,
                    range: $crate::settings!(@range $($least, $most)?),
                    change: $crate::Change::$change,
                    placeholder: <$crate::settings!(@notation $type $(, $notation)?)
                        as $crate::Notation<$type>>::PLACEHOLDER,
                },)+)+];
                [own $($(, <$part_type as $crate::Settings>::table())+)?].concat()
            }

            fn removed() -> Vec<$crate::RemovedSetting> {
                let own: Vec<$crate::RemovedSetting> = vec![$($($crate::RemovedSetting {
                    name: stringify!($removed),
                    reason: $reason,
                }),*)?];
                [own $($(, <$part_type as $crate::Settings>::removed())+)?].concat()
            }

            fn tables() -> &'static [&'static str] {
                &[$($(stringify!($table)),*)?]
            }

            fn read_unchecked(
                sources: &$crate::Sources,
            ) -> ::std::result::Result<Self, $crate::Error> {
                Ok(Self {
                    $($($field: sources.get::<$type, $crate::settings!(@notation $type $(, $notation)?)>(
                        stringify!($field),
                        $default,
                    )?,)+)+
                    $($($part: $crate::Settings::read_unchecked(sources)?,)+)?
                })
            }

            fn values(&self) -> Vec<$crate::Toml> {
                let own = vec![$($(
                    <$crate::settings!(@notation $type $(, $notation)?)
                        as $crate::Notation<$type>>::format(&self.$field),
                )+)+];
                [own $($(, $crate::Settings::values(&self.$part))+)?].concat()
            }

            fn check_ranges(&self) -> ::std::result::Result<(), $crate::OutOfRange> {
                $($($crate::settings!(
                    @check self.$field,
                    stringify!($field),
                    $crate::settings!(@notation $type $(, $notation)?)
                    $(, $least, $most)?
                );)+)+
                $($($crate::Settings::check_ranges(&self.$part)?;)+)?
                Ok(())
            }
        }
    };
    (@notation $type:ty) => { $type };
    (@notation $type:ty, $notation:ty) => { $notation };
    (@range) => { None };
    (@range $least:literal, $most:literal) => { Some(($least, $most)) };
    (@check $value:expr, $name:expr, $notation:ty) => {};
    (@check $value:expr, $name:expr, $notation:ty, $least:literal, $most:literal) => {
        $crate::check_range::<_, $notation>($name, &$value, $least, $most)?
    };
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{Size, ZeroIsNone};

    settings! {
        struct Inner {
            ["Limits"]
            /// A budget.
            budget: Option<u32> as ZeroIsNone<Size> = "64KiB", between "1KiB" and "1MiB", by Restart;
        }
        removed {
            patience: "`wait` has taken its place";
        }
    }

    settings! {
        struct Outer {
            ["Times"]
            /// A wait.
            wait: Duration = "1s", between "0s" and "1m", by Reload;
            /// A name.
            name: String = "oman", by Upgrade;
        }
        includes {
            inner: Inner;
        }
    }

    fn read(text: &str) -> Result<Outer, String> {
        Outer::from_toml(text, "site/a.toml".as_ref()).map_err(|error| error.to_string())
    }

    fn try_change(text: &str, change: Change) -> Result<(), String> {
        let fixed = Outer::defaults().values_fixed_during(change);
        read(text)?.check_unchanged(&fixed).map_err(|error| error.to_string())
    }

    #[test]
    fn an_included_setting_is_read_under_its_own_name() {
        assert_eq!(read("budget = '2KiB'").unwrap().inner.budget, Some(2048));
    }

    #[test]
    fn zero_lifts_a_limit_whose_range_starts_higher() {
        assert_eq!(read("budget = 0").unwrap().inner.budget, None);
    }

    #[test]
    fn a_value_out_of_range_is_named_with_its_line() {
        let error = read("\nbudget = 9").unwrap_err();
        assert_eq!(error, "site/a.toml:2: budget = 9: it must be from 1KiB to 1MiB");
    }

    #[test]
    fn a_removed_key_loads_and_changes_nothing() {
        assert_eq!(read("patience = '3s'").unwrap().values(), Outer::defaults().values());
    }

    #[test]
    fn a_removed_key_is_warned_of_with_its_line_and_its_replacement() {
        let sources = Sources::from_toml::<Outer>("patience = '3s'", "a.toml".as_ref()).unwrap();
        let expected = "a.toml:1: the setting `patience` has been removed, and is ignored: \
                        `wait` has taken its place";
        assert_eq!(sources.warnings(&Outer::removed()), [expected]);
    }

    #[test]
    fn a_removed_flag_is_accepted() {
        use clap::{Args, FromArgMatches};
        let command = crate::Options::<Outer>::augment_args(clap::Command::new("server"));
        let matches = command.try_get_matches_from(["server", "--patience=3s"]).unwrap();
        crate::Options::<Outer>::from_arg_matches(&matches).unwrap().load().unwrap();
    }

    #[test]
    fn a_change_applies_what_is_declared_for_it() {
        assert_eq!(try_change("wait = '2s'", Change::Reload), Ok(()));
        assert_eq!(try_change("wait = '2s'\nname = 'basra'", Change::Upgrade), Ok(()));
    }

    #[test]
    fn a_change_that_is_not_enough_says_what_it_takes() {
        let error = try_change("name = 'basra'", Change::Reload).unwrap_err();
        assert!(error.ends_with("which takes `fangate ctl upgrade` or a restart"), "{error}");
        let error = try_change("budget = 0", Change::Upgrade).unwrap_err();
        assert_eq!(error, "`budget` has changed from \"64KiB\" to 0, which takes a restart");
    }
}
