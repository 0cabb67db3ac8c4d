//! Which texts are names, and which of them are the same name.

use caseless::Caseless;
use fangate_map_records::Name;
use icu_properties::CodePointSetData;
use icu_properties::props::{BidiControl, DefaultIgnorableCodePoint};
use unicode_normalization::UnicodeNormalization;

/// The kind of the names that players give their characters on the selection screen.
pub const CHARACTER_NAMES: &str = "character";

const MAX_UNIQUE_NAME_BYTES: usize = 64;

/// Returns the form in which a name is compared. Names are the same if they differ only in case, in
/// Unicode form (such as composed or full-width letters), in invisible characters or in the width
/// of their spaces.
///
/// Returns `None` for a text that is not a valid name: one that is longer than 64 bytes, shows
/// nothing, starts or ends with a space, or has a character that controls a terminal or the
/// direction of text.
///
/// ```
/// use fangate_map_world::fold_name;
///
/// assert_eq!(fold_name("Straße"), fold_name("ＳＴＲＡＳＳＥ"));
/// assert_eq!(fold_name(" Ada"), None);
/// ```
pub fn fold_name(name: &str) -> Option<String> {
    let is_forbidden = |letter: char| {
        let breaks_line = matches!(letter, '\u{2028}' | '\u{2029}');
        letter.is_control()
            || breaks_line
            || CodePointSetData::new::<BidiControl>().contains(letter)
    };
    if name.len() > MAX_UNIQUE_NAME_BYTES || name.contains(is_forbidden) || name.trim() != name {
        return None;
    }
    let invisible = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let visible = name.chars().filter(|letter| !invisible.contains(*letter));
    // These are the steps of a compatibility caseless match, in section 3.13 of the Unicode Standard.
    let folded = visible.nfd().default_case_fold().nfkd().default_case_fold().nfkc();
    let folded = Vec::from_iter(String::from_iter(folded).split_whitespace().map(str::to_owned));
    (!folded.is_empty()).then(|| folded.join(" "))
}

/// A name as the store keeps it. `None` if it is no name.
pub(crate) fn unique_name(kind: &str, spelling: &str) -> Option<Name> {
    Some(Name { kind: kind.into(), folded: fold_name(spelling)?, spelling: spelling.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_only_in_case_or_form_are_one_name() {
        let pairs = [
            ("Åsa", "a\u{30a}SA"),
            ("Straße", "STRASSE"),
            ("ΟΔΟΣ", "οδος"),
            ("Ada", "Ａｄａ"),
            ("Ada", "A\u{200b}da"),
            ("Ada", "\u{3164} Ada"),
            ("Red Wolves", "red\u{a0} wolves"),
            ("한", "\u{1112}\u{1161}\u{11ab}"),
        ];
        for (one, other) in pairs {
            assert_eq!(fold_name(one).unwrap(), fold_name(other).unwrap());
        }
    }

    #[test]
    fn an_accent_makes_another_name() {
        assert_ne!(fold_name("Asa"), fold_name("Åsa"));
    }

    #[test]
    fn a_text_that_shows_nothing_or_steers_a_display_is_no_name() {
        for text in ["", " ", "Ada ", "\u{200b}", "A\0", "A\nda", "\u{202e}Ada", &"a".repeat(65)] {
            assert_eq!(fold_name(text), None, "{text:?}");
        }
    }
}
