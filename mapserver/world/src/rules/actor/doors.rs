//! How a rule opens and closes the doors of its instance.

use super::{Actor, UnknownName};
use crate::task::kinds::InstanceTask;

impl Actor<'_, '_> {
    /// Opens a door of this instance, from the next tick on. The door stays open through a deploy.
    pub fn open_door(&mut self, name: &str) -> Result<(), UnknownName> {
        let door = self.door_named(name)?;
        self.cx.out.instance_tasks.push(InstanceTask::OpenDoor(door));
        Ok(())
    }

    /// Closes a door of this instance, from the next tick on. A creature that stands in the doorway
    /// can still walk out.
    pub fn close_door(&mut self, name: &str) -> Result<(), UnknownName> {
        let door = self.door_named(name)?;
        self.cx.out.instance_tasks.push(InstanceTask::CloseDoor(door));
        Ok(())
    }

    /// Whether a door is open in this tick.
    pub fn is_door_open(&self, name: &str) -> Result<bool, UnknownName> {
        Ok(!self.cx.map.closed_doors().contains(self.door_named(name)?))
    }

    fn door_named(&self, name: &str) -> Result<u8, UnknownName> {
        self.cx.map.door_named(name).ok_or_else(|| UnknownName::new("door", name))
    }
}
