//! A backend's commands.

use std::ffi::{c_char, c_void};
use std::time::Duration;

use fangate_backend::{Batch, Channel, Delivery, Handle, LinkId, Message, Reason};

use crate::input::{bad, optional_text, required, slice, text};
use crate::status::{Failure, FangateStatus, guard};

/// A message's `delivery` has its class in the lowest byte, and its wait in the next.
const WAIT_SHIFT: u32 = 8;

/// Commands that wait for a flush. For one client they take effect in the order added. A batch is
/// tied to no backend, so each thread may fill its own.
pub struct FangateBatch(pub(crate) Batch);

/// Identifies one attachment of one client. A handle is never reused for another client, so a
/// command for a client that has gone is harmless. Two handles are equal if both fields are.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct FangateHandle {
    /// The gateway's number for the client, above 0.
    pub number: u64,
    /// The link to the client's gateway.
    pub link: u32,
}

/// A set of clients that the gateways keep.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FangateChannel {
    /// The name of a channel that all backends share, or NULL for a private one.
    pub name: *const c_char,
    /// The number of a private channel.
    pub number: u64,
}

/// What may happen to a message when its client falls behind.
#[repr(u32)]
pub enum FangateDelivery {
    /// The message arrives, or else the client is closed with a reason.
    Reliable = 0,
    /// The message is among the first to be dropped from a full backlog.
    Droppable = 1,
    /// In a backlog, a newer message with the same key replaces it.
    Latest = 2,
}

/// A message for clients.
#[repr(C)]
pub struct FangateMessage {
    /// The game's number for this kind of message.
    pub kind: u32,
    /// A `FangateDelivery`, or the result of `fangate_may_wait`.
    pub delivery: u32,
    /// With `FANGATE_DELIVERY_LATEST`, the key under which a newer message replaces this one.
    pub key: u64,
    /// The message's bytes, which the gateway does not read. NULL is allowed if there are none.
    pub payload: *const c_void,
    /// The payload's length in bytes.
    pub payload_len: usize,
}

/// Returns the `delivery` for a message that a gateway may hold for up to `wait_ms`, so that it
/// shares a packet with later ones. If the client is sent anything sooner, the held message goes
/// out with it, in order.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_may_wait(delivery: u32, wait_ms: u8) -> u32 {
    delivery & !(0xff << WAIT_SHIFT) | u32::from(wait_ms) << WAIT_SHIFT
}

/// Creates an empty batch. Free it with `fangate_batch_free`.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_batch_new() -> Box<FangateBatch> {
    Box::new(FangateBatch(Batch::new()))
}

/// Frees a batch and any commands in it. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_batch_free(batch: Option<Box<FangateBatch>>) {
    drop(batch);
}

/// Whether the batch holds no command.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_batch_is_empty(batch: Option<&FangateBatch>) -> bool {
    batch.is_none_or(|batch| batch.0.is_empty())
}

/// Drops every command. A lazy channel does not repeat the joins and leaves that it wrote to the
/// batch, so those are lost.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_batch_clear(batch: Option<&mut FangateBatch>) -> FangateStatus {
    guard(|| required("batch", batch).map(|batch| batch.0.clear()))
}

/// Moves all of the commands of `other` to the end of `batch`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_append(
    batch: *mut FangateBatch,
    other: *mut FangateBatch,
) -> FangateStatus {
    if !batch.is_null() && batch == other {
        return guard(|| Err(bad("other", "a batch cannot be appended to itself")));
    }
    // SAFETY: the header's rules on pointers, and the two are different objects.
    let (batch, other) = unsafe { (batch.as_mut(), other.as_mut()) };
    add(batch, |batch| required("other", other).map(|other| batch.append(&mut other.0)))
}

/// Sends to one client.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_send(
    batch: Option<&mut FangateBatch>,
    to: FangateHandle,
    message: Option<&FangateMessage>,
) -> FangateStatus {
    add(batch, |batch| {
        // SAFETY: the header's rules on pointers.
        unsafe { read_message(message) }.map(|message| batch.send(to.into(), message))
    })
}

/// Sends to `count` clients. The payload crosses each of their links once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_multicast(
    batch: Option<&mut FangateBatch>,
    to: *const FangateHandle,
    count: usize,
    message: Option<&FangateMessage>,
) -> FangateStatus {
    add(batch, |batch| {
        // SAFETY: the header's rules on pointers.
        unsafe { batch.multicast(read_handles(to, count)?, read_message(message)?) };
        Ok(())
    })
}

/// Sends to a channel's members on every gateway, leaving out `except` unless it is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_publish(
    batch: Option<&mut FangateBatch>,
    channel: FangateChannel,
    except: Option<&FangateHandle>,
    message: Option<&FangateMessage>,
) -> FangateStatus {
    add(batch, |batch| {
        let except = except.copied().map(Handle::from);
        // SAFETY: the header's rules on pointers.
        unsafe { batch.publish(read_channel(channel)?, except, read_message(message)?) };
        Ok(())
    })
}

/// Makes the gateways send at once every message that may wait for these `count` clients.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_hurry(
    batch: Option<&mut FangateBatch>,
    clients: *const FangateHandle,
    count: usize,
) -> FangateStatus {
    add(batch, |batch| {
        // SAFETY: the header's rules on pointers.
        unsafe { read_handles(clients, count) }.map(|clients| batch.hurry(clients))
    })
}

/// Adds `count` clients to a channel. A membership ends when its client is detached.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_join(
    batch: Option<&mut FangateBatch>,
    channel: FangateChannel,
    members: *const FangateHandle,
    count: usize,
) -> FangateStatus {
    add(batch, |batch| {
        // SAFETY: the header's rules on pointers.
        unsafe { batch.join(read_channel(channel)?, read_handles(members, count)?) };
        Ok(())
    })
}

/// Removes `count` clients from a channel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_leave(
    batch: Option<&mut FangateBatch>,
    channel: FangateChannel,
    members: *const FangateHandle,
    count: usize,
) -> FangateStatus {
    add(batch, |batch| {
        // SAFETY: the header's rules on pointers.
        unsafe { batch.leave(read_channel(channel)?, read_handles(members, count)?) };
        Ok(())
    })
}

/// Removes every member from a channel, on every gateway.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_close_channel(
    batch: Option<&mut FangateBatch>,
    channel: FangateChannel,
) -> FangateStatus {
    // SAFETY: the header's rules on pointers.
    add(batch, |batch| unsafe { read_channel(channel) }.map(|channel| batch.close_channel(channel)))
}

/// Closes a client's connection. `reason` is `FANGATE_REASON_KICKED`, `FANGATE_REASON_REPLACED` or
/// one of the game's own. The client receives the first 255 bytes of `detail`, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_kick(
    batch: Option<&mut FangateBatch>,
    handle: FangateHandle,
    reason: u16,
    detail: *const c_char,
) -> FangateStatus {
    add(batch, |batch| {
        // SAFETY: the header's rules on pointers.
        batch.kick(handle.into(), Reason::from_code(reason), unsafe { read_detail(detail) }?);
        Ok(())
    })
}

/// Like `fangate_batch_kick`, for a user on any gateway, attached to this backend or not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_kick_user(
    batch: Option<&mut FangateBatch>,
    user: *const c_char,
    reason: u16,
    detail: *const c_char,
) -> FangateStatus {
    add(batch, |batch| {
        // SAFETY: the header's rules on pointers.
        unsafe {
            batch.kick_user(text("user", user)?, Reason::from_code(reason), read_detail(detail)?)
        };
        Ok(())
    })
}

/// Asks to move a client's route to `address`, which is `backend` or `backend/instance`. Freeze the
/// character first, so that `state` stays current. The outcome arrives as a detach or a failed
/// transfer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_transfer(
    batch: Option<&mut FangateBatch>,
    handle: FangateHandle,
    address: *const c_char,
    state: *const c_void,
    state_len: usize,
) -> FangateStatus {
    add(batch, |batch| {
        // SAFETY: the header's rules on pointers.
        let (address, state) =
            unsafe { (text("address", address)?, slice("state", state.cast(), state_len)?) };
        batch.transfer(handle.into(), address, state);
        Ok(())
    })
}

/// Accepts an offered transfer. The client belongs to this backend only once it is attached.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_batch_accept_transfer(
    batch: Option<&mut FangateBatch>,
    handle: FangateHandle,
) -> FangateStatus {
    guard(|| required("batch", batch).map(|batch| batch.0.accept_transfer(handle.into())))
}

/// Refuses an offered transfer. The source backend receives the first 255 bytes of `detail`, which
/// may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_refuse_transfer(
    batch: Option<&mut FangateBatch>,
    handle: FangateHandle,
    detail: *const c_char,
) -> FangateStatus {
    add(batch, |batch| {
        // SAFETY: the header's rules on pointers.
        unsafe { read_detail(detail) }.map(|detail| batch.refuse_transfer(handle.into(), detail))
    })
}

pub(crate) fn add(
    batch: Option<&mut FangateBatch>,
    command: impl FnOnce(&mut Batch) -> Result<(), Failure>,
) -> FangateStatus {
    guard(|| command(&mut required("batch", batch)?.0))
}

/// The payload follows the header's rules on pointers.
pub(crate) unsafe fn read_message(
    message: Option<&FangateMessage>,
) -> Result<Message<'_>, Failure> {
    let message = required("message", message)?;
    let delivery = match fangate_may_wait(message.delivery, 0) {
        class if class == FangateDelivery::Reliable as u32 => Delivery::Reliable,
        class if class == FangateDelivery::Droppable as u32 => Delivery::Droppable,
        class if class == FangateDelivery::Latest as u32 => Delivery::Latest(message.key),
        class => return Err(bad("delivery", format_args!("{class} is no FangateDelivery"))),
    };
    // SAFETY: the caller's promise.
    let payload = unsafe { slice("payload", message.payload.cast(), message.payload_len) }?;
    let wait = Duration::from_millis((message.delivery >> WAIT_SHIFT).into());
    Ok(Message::new(message.kind, payload, delivery).may_wait(wait))
}

/// As [`optional_text`], for the name.
unsafe fn read_channel<'a>(channel: FangateChannel) -> Result<Channel<'a>, Failure> {
    // SAFETY: the same contract.
    let name = unsafe { optional_text("channel.name", channel.name) }?;
    Ok(name.map_or(Channel::Private(channel.number), Channel::Named))
}

/// As [`slice`].
unsafe fn read_handles(
    handles: *const FangateHandle,
    count: usize,
) -> Result<impl Iterator<Item = Handle>, Failure> {
    // SAFETY: the same contract.
    Ok(unsafe { slice("handles", handles, count) }?.iter().copied().map(Handle::from))
}

/// As [`optional_text`].
unsafe fn read_detail<'a>(detail: *const c_char) -> Result<&'a str, Failure> {
    // SAFETY: the same contract.
    unsafe { optional_text("detail", detail) }.map(Option::unwrap_or_default)
}

impl From<Handle> for FangateHandle {
    fn from(handle: Handle) -> Self {
        Self { number: handle.number(), link: handle.link().number() }
    }
}

impl From<FangateHandle> for Handle {
    fn from(handle: FangateHandle) -> Self {
        Self::new(LinkId::new(handle.link), handle.number)
    }
}
