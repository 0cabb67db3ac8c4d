//! A ranger's stealth. The content's status does the hiding, so it passes portals and deploys by itself.
//! The rules only end it early.

use fangate_map::Actor;

const STATUS: &str = "stealth";

/// Call it for a creature that deals or takes damage.
pub fn end(me: &mut Actor) {
    if me.is_hidden() {
        me.remove_status(me.id(), STATUS).expect("the content has this status");
    }
}
