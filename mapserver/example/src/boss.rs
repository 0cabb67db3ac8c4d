//! The lich. At half its health it learns a new skill and summons skeletons.

use fangate_map::messages::Vec3;
use fangate_map::{Actor, CreatureId, Mail, Steering};

const BOSS: &str = "lich";
const ADD_OFFSETS: [Vec3; 3] =
    [Vec3::new(3.0, 0.0, 0.0), Vec3::new(0.0, 3.0, 0.0), Vec3::new(0.0, -3.0, 0.0)];
/// The instance's progress once it is dead.
const CLEARED: &[u8] = b"cleared";

/// To a new skeleton: whom to attack.
struct Summons(Option<CreatureId>);

/// Returns the damage that the victim takes, limited so that no blow skips the change of phase.
pub fn follow_phases(victim: &mut Actor, source: Option<CreatureId>, amount: u32) -> u32 {
    if victim.creature() != BOSS {
        return amount;
    }
    let left_in_first_phase = victim.health().saturating_sub(victim.max_health() / 2);
    if left_in_first_phase == 0 {
        return amount;
    }
    if amount < left_in_first_phase {
        return amount;
    }
    enter_phase(victim, 2, &["claw", "nova"]);
    for offset in ADD_OFFSETS {
        let _ = victim.spawn("skeleton", victim.motion().position + offset, Summons(source));
    }
    left_in_first_phase
}

/// Each fight starts in the first phase, since it has healed after the last.
pub fn start_fight(npc: &mut Actor) {
    if npc.creature() == BOSS {
        enter_phase(npc, 1, &["claw"]);
    }
}

fn enter_phase(boss: &mut Actor, phase: u8, skills: &[&str]) {
    assert!(boss.set_skills(skills), "the content lacks one of {skills:?}");
    assert!(boss.set_public(&[phase]), "one byte is within the limit");
}

pub fn read(me: &mut Actor, mail: Mail) -> Result<(), Mail> {
    if let Summons(Some(target)) = mail.open()? {
        me.steer(Steering::Attack(target));
    }
    Ok(())
}

pub fn note_death(victim: &mut Actor) {
    if victim.creature() == BOSS {
        assert!(victim.set_progress(CLEARED), "one word is within the limit");
    }
}

/// After a crash the instance is made anew, with its progress.
pub fn stay_dead(creature: &mut Actor) {
    if creature.creature() == BOSS && creature.progress() == CLEARED {
        creature.remove(creature.id());
    }
}
