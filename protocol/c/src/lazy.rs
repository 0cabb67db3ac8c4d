//! Lazy channels.

use fangate_backend::{Handle, LazyChannel};

use crate::batch::{FangateBatch, FangateHandle, FangateMessage, add, read_message};
use crate::input::required;
use crate::output::fill;
use crate::status::{FangateStatus, guard, guard_option};

/// A private channel for members that change often. Adding and removing members sends nothing: the
/// gateways receive the net change when you publish.
pub struct FangateLazyChannel(LazyChannel);

/// Creates an empty channel. `number` is yours to choose, and no two private channels may share
/// one.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_lazy_channel_new(number: u64) -> Box<FangateLazyChannel> {
    Box::new(FangateLazyChannel(LazyChannel::new(number)))
}

/// Adds a member, unless it is one already.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_lazy_channel_insert(
    channel: Option<&mut FangateLazyChannel>,
    handle: FangateHandle,
) -> FangateStatus {
    guard(|| required("channel", channel).map(|channel| _ = channel.0.insert(handle.into())))
}

/// Removes `handle`, if it is a member. Call this for a detached client too, since the channel does
/// not notice a detach.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_lazy_channel_remove(
    channel: Option<&mut FangateLazyChannel>,
    handle: FangateHandle,
) -> FangateStatus {
    guard(|| required("channel", channel).map(|channel| _ = channel.0.remove(handle.into())))
}

/// Whether `handle` is a member.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_lazy_channel_contains(
    channel: Option<&FangateLazyChannel>,
    handle: FangateHandle,
) -> bool {
    channel.is_some_and(|channel| channel.0.contains(handle.into()))
}

/// Writes the first `capacity` members to `members`, and returns how many the channel has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_lazy_channel_members(
    channel: Option<&FangateLazyChannel>,
    members: *mut FangateHandle,
    capacity: usize,
) -> usize {
    let count = guard_option(|| {
        let channel = &required("channel", channel)?.0;
        // SAFETY: the header's rules on pointers.
        unsafe { fill("members", members, capacity, channel.members().map(FangateHandle::from)) }?;
        Ok(Some(channel.len()))
    });
    count.unwrap_or(0)
}

/// Writes the pending changes of membership to `batch`, without publishing.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_lazy_channel_sync(
    channel: Option<&mut FangateLazyChannel>,
    batch: Option<&mut FangateBatch>,
) -> FangateStatus {
    add(batch, |batch| required("channel", channel).map(|channel| channel.0.sync(batch)))
}

/// Removes every member, here and on the gateways. The channel can be used again.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_lazy_channel_close(
    channel: Option<&mut FangateLazyChannel>,
    batch: Option<&mut FangateBatch>,
) -> FangateStatus {
    add(batch, |batch| required("channel", channel).map(|channel| channel.0.close(batch)))
}

/// Sends to the members, leaving out `except` unless it is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_lazy_channel_publish(
    channel: Option<&mut FangateLazyChannel>,
    batch: Option<&mut FangateBatch>,
    except: Option<&FangateHandle>,
    message: Option<&FangateMessage>,
) -> FangateStatus {
    add(batch, |batch| {
        // SAFETY: the header's rules on pointers.
        let message = unsafe { read_message(message) }?;
        required("channel", channel)?.0.publish(batch, except.copied().map(Handle::from), message);
        Ok(())
    })
}

/// Frees the channel, and adds to `batch` the commands that empty it on the gateways. Either may be
/// NULL; pass no batch when the backend is closing anyway.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_lazy_channel_free(
    channel: Option<Box<FangateLazyChannel>>,
    batch: Option<&mut FangateBatch>,
) {
    if let (Some(mut channel), Some(batch)) = (channel, batch) {
        guard(|| {
            channel.0.close(&mut batch.0);
            Ok(())
        });
    }
}
