//! What a map asks of saved bytes besides that they load: that its next save keeps every stored field.

use std::collections::BTreeSet;

use super::message_pack::SPECIAL_KEYS;
use super::{JsonForm, filled_paths, have_same_bytes, paths_where};

/// In `drop_fields`, this stands for every field.
pub(crate) const ANY_FIELD: &str = "*";
pub(crate) const GIVE_DEFAULT: &str = "if the field is new, give it `#[serde(default)]`";

/// A stored field that holds a value, and that the types do not have.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "these rules would drop its stored field {path:?}; use rules that have the field, or if its values \
     are to be lost, add {:?} to the setting `drop_fields`",
    path.rsplit('.').next().unwrap_or_default()
)]
pub(crate) struct DroppedField {
    path: String,
}

impl JsonForm {
    /// Fails if the next save would drop a field that is not in `droppable`.
    pub(crate) fn check_fields(
        &self,
        saved: &[u8],
        droppable: &[String],
    ) -> Result<(), DroppedField> {
        self.dropped_fields(saved, droppable)
            .pop_first()
            .map_or(Ok(()), |path| Err(DroppedField { path }))
    }

    /// The paths of the fields that hold a value, that the next save would drop, and that are not in
    /// `droppable`. Bytes that the types cannot read have none, since `load` is the judge of those.
    pub(crate) fn dropped_fields(&self, saved: &[u8], droppable: &[String]) -> BTreeSet<String> {
        if droppable.iter().any(|name| name == ANY_FIELD) {
            return BTreeSet::new();
        }
        let Ok(resaved) = (self.resave)(saved) else { return BTreeSet::new() };
        // Nearly every load ends here.
        if have_same_bytes(saved, &resaved) {
            return BTreeSet::new();
        }
        let (Ok(stored), Ok(kept)) = ((self.show)(saved), (self.show)(&resaved)) else {
            return BTreeSet::new();
        };
        let kept = paths_where(&kept, &|_| true);
        let is_droppable = |path: &str| {
            droppable.iter().any(|name| format!(".{path}.").contains(&format!(".{name}.")))
        };
        let filled = filled_paths(&stored);
        let lost = filled.iter().filter(|path| !kept.contains(*path) && !is_droppable(path));
        lost.filter_map(|path| outermost_missing_field(path, &kept)).map(str::to_owned).collect()
    }

    /// Why the types cannot read these bytes, if they cannot.
    pub(crate) fn cause_of_refusal(&self, saved: &[u8]) -> Option<String> {
        (self.resave)(saved).err().map(with_remedy)
    }
}

/// Adds the remedy to serde's complaint of a missing field.
pub(crate) fn with_remedy(cause: String) -> String {
    if cause.contains("missing field `") { format!("{cause}; {GIVE_DEFAULT}") } else { cause }
}

/// `None` if all that is missing is a special key, which says how a value is written and is no field.
fn outermost_missing_field<'a>(path: &'a str, kept: &BTreeSet<String>) -> Option<&'a str> {
    let mut prefixes = path.match_indices('.').map(|(end, _)| &path[..end]).chain([path]);
    let missing = prefixes.find(|prefix| !kept.contains(*prefix))?;
    SPECIAL_KEYS.iter().all(|key| !missing.ends_with(key)).then_some(missing)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use serde::{Deserialize, Serialize};
    use serde_json::{Value, json};

    use super::*;
    use crate::to_message_pack;

    #[derive(Serialize, Deserialize)]
    struct Item {
        count: u32,
    }

    #[derive(Serialize, Deserialize)]
    struct Hero {
        #[serde(default)]
        items: HashMap<String, Item>,
        #[serde(flatten)]
        purse: Item,
    }

    fn dropped(stored: Value, droppable: &[&str]) -> Option<String> {
        let droppable = Vec::from_iter(droppable.iter().map(|name| name.to_string()));
        let form = JsonForm::message_pack::<Hero>();
        form.check_fields(&to_message_pack(&stored), &droppable).err().map(|it| it.path)
    }

    #[test]
    fn a_dropped_field_is_found_at_any_depth() {
        let pet = json!({ "count": 1, "pet": { "age": 2 } });
        assert_eq!(dropped(pet.clone(), &[]).unwrap(), "pet");
        assert_eq!(dropped(pet.clone(), &["pe", "count"]).unwrap(), "pet");
        assert_eq!(dropped(pet, &["pet"]), None);
        let runes = json!({ "count": 1, "items": { "axe": { "count": 1, "runes": [4] } } });
        assert_eq!(dropped(runes.clone(), &[]).unwrap(), "items.axe.runes");
        assert_eq!(dropped(runes.clone(), &["runes"]), None);
        assert_eq!(dropped(runes, &["*"]), None);
    }

    #[test]
    fn each_dropped_field_is_listed_once() {
        let stored = json!({ "count": 1, "gems": 3, "pet": { "age": 2, "name": "Rex" } });
        let form = JsonForm::message_pack::<Hero>();
        let list = |droppable: &[String]| form.dropped_fields(&to_message_pack(&stored), droppable);
        assert_eq!(Vec::from_iter(list(&[])), ["gems", "pet"]);
        assert_eq!(Vec::from_iter(list(&["gems".into()])), ["pet"]);
    }

    #[test]
    fn a_new_field_an_empty_one_and_another_order_drop_nothing() {
        assert_eq!(dropped(json!({ "count": 1 }), &[]), None);
        assert_eq!(dropped(json!({ "count": 1, "gems": 0, "pets": [] }), &[]), None);
        let items = Value::from_iter((0..50).map(|it| (it.to_string(), json!({ "count": it }))));
        assert_eq!(dropped(json!({ "count": 1, "items": items }), &[]), None);
    }
}
