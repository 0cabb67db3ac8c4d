//! Fits commands to what one gateway accepts, since a frame that it does not would end the link.

use fangate_wire::Inbound;
use fangate_wire::link::{FromBackend, MAX_NAME_BYTES, split_address};

use crate::kept_values::Stamps;
use crate::{Channel, FlushError, Reason, Rejection};

/// What a gateway said in its welcome.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) max_frame_bytes: usize,
    pub(crate) max_name_bytes: usize,
    /// Whether the gateway supports waits and `Hurry`. If not, it sends everything at once.
    pub(crate) takes_waits: bool,
    pub(crate) has_presence: bool,
    pub(crate) has_last_values: bool,
}

/// A command about a transfer that no gateway will answer at once, with its handle's number.
#[derive(Debug)]
pub(crate) enum Unanswered {
    Acceptance(u64),
    Refusal(u64),
    /// The flush left this transfer out, so the SDK reports the failure. Otherwise the caller would
    /// keep the character frozen.
    Transfer(u64, Rejection),
}

/// The commands that a flush left out.
#[derive(Debug, Default)]
pub(crate) struct Rejections {
    count: usize,
    first: Option<Rejection>,
}

impl Rejections {
    pub(crate) fn add(&mut self, rejection: Rejection) {
        self.count += 1;
        self.first.get_or_insert(rejection);
    }

    pub(crate) fn into_result(self) -> Result<(), FlushError> {
        self.first.map_or(Ok(()), |first| Err(FlushError::Rejected { count: self.count, first }))
    }
}

/// Whether [`Limits::fit`] has to look at more of `command` than its length.
#[inline]
pub(crate) fn has_names(command: &FromBackend<'_>) -> bool {
    use FromBackend::{AcceptTransfer, Kick, KickUser, RefuseTransfer, Transfer};
    channel_name(command).is_some()
        || matches!(
            command,
            Kick { .. }
                | KickUser { .. }
                | Transfer { .. }
                | AcceptTransfer { .. }
                | RefuseTransfer { .. }
        )
}

/// Whether only a gateway that [takes waits](Limits::takes_waits) can read `command`.
#[inline]
pub(crate) fn needs_wait_support(command: &FromBackend<'_>) -> bool {
    use FromBackend::{Hurry, Multicast, Publish, Send};
    match command {
        Send { message, .. } | Multicast { message, .. } | Publish { message, .. } => {
            message.wait_ms > 0
        }
        Hurry { .. } => true,
        _ => false,
    }
}

/// Rewrites `command` for a gateway that sends everything at once. Returns `None` for a `Hurry`,
/// which such a gateway does not need.
fn without_waiting(mut command: FromBackend<'_>) -> Option<FromBackend<'_>> {
    use FromBackend::{Hurry, Multicast, Publish, Send};
    match &mut command {
        Send { message, .. } | Multicast { message, .. } | Publish { message, .. } => {
            message.wait_ms = 0;
        }
        Hurry { .. } => return None,
        _ => {}
    }
    Some(command)
}

#[inline]
fn channel_name<'a>(command: &FromBackend<'a>) -> Option<&'a str> {
    use FromBackend::{CloseChannel, Join, Leave, Publish};
    match *command {
        Publish { channel: Channel::Named(name), .. }
        | Join { channel: Channel::Named(name), .. }
        | Leave { channel: Channel::Named(name), .. }
        | CloseChannel(Channel::Named(name)) => Some(name),
        FromBackend::Watch { channel, .. } => Some(channel),
        FromBackend::ChangeValue(change) => Some(change.channel),
        _ => None,
    }
}

/// Calls `each` for the commands that a batch has encoded in `frames`.
pub(crate) fn for_each_command(frames: &[u8], mut each: impl FnMut(FromBackend<'_>)) {
    let mut frames_left: Inbound = Inbound::new(None, usize::MAX);
    frames_left.push(frames);
    while let Ok(Some(frame)) = frames_left.next_frame() {
        each(FromBackend::decode(frame).expect("a batch holds what it encoded"));
    }
}

impl Limits {
    /// Appends to `out` every command in `frames` that fits, or can be split until it does.
    pub(crate) fn fit(
        self,
        frames: &[u8],
        stamps: &Stamps,
        out: &mut Vec<u8>,
        rejections: &mut Rejections,
    ) -> Vec<Unanswered> {
        let mut unanswered = Vec::new();
        let mut stamp = stamps.stamper();
        for_each_command(frames, |command| {
            let Some(command) = stamp(command) else { return };
            let command = if self.takes_waits { Some(command) } else { without_waiting(command) };
            let Some(command) = command else { return };
            if let Err(rejection) = self.append(command, out) {
                if let FromBackend::Transfer { handle, .. } = command {
                    unanswered.push(Unanswered::Transfer(handle, rejection.clone()));
                }
                rejections.add(rejection);
            } else if let FromBackend::AcceptTransfer { handle } = command {
                unanswered.push(Unanswered::Acceptance(handle));
            } else if let FromBackend::RefuseTransfer { handle, .. } = command {
                unanswered.push(Unanswered::Refusal(handle));
            }
        });
        unanswered
    }

    /// Appends one command to `out`, or nothing if the gateway would not take it.
    pub(crate) fn append(
        self,
        command: FromBackend<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        self.check_features(&command)?;
        self.check_names(&command)?;
        let start = out.len();
        self.put(command, out).inspect_err(|_| out.truncate(start))
    }

    fn check_features(self, command: &FromBackend<'_>) -> Result<(), Rejection> {
        match command {
            FromBackend::Watch { .. } if !self.has_presence => {
                Err(Rejection::Unsupported("presence"))
            }
            FromBackend::ChangeValue(_) if !self.has_last_values => {
                Err(Rejection::Unsupported("last values"))
            }
            _ => Ok(()),
        }
    }

    fn check_names(self, command: &FromBackend<'_>) -> Result<(), Rejection> {
        match *command {
            FromBackend::Kick { reason, .. } => check_reason(reason),
            FromBackend::KickUser { user, reason, .. } => {
                check_name(user, MAX_NAME_BYTES).and(check_reason(reason))
            }
            FromBackend::Transfer { address, .. } => {
                split_address(address).map(drop).ok_or(Rejection::BadTarget)
            }
            _ => channel_name(command).map_or(Ok(()), |name| check_name(name, self.max_name_bytes)),
        }
    }

    fn put(self, command: FromBackend<'_>, out: &mut Vec<u8>) -> Result<(), Rejection> {
        let start = out.len();
        command.encode(out);
        let prefix_bytes = out[start..].iter().take_while(|&&byte| byte >= 0x80).count() + 1;
        let bytes = out.len() - start - prefix_bytes;
        if bytes <= self.max_frame_bytes {
            return Ok(());
        }
        out.truncate(start);
        let numbers: Vec<u64> = match command {
            FromBackend::Multicast { handles, .. }
            | FromBackend::Hurry { handles }
            | FromBackend::Join { handles, .. }
            | FromBackend::Leave { handles, .. } => handles.collect(),
            _ => Vec::new(),
        };
        if numbers.len() < 2 {
            return Err(Rejection::TooLarge { bytes, limit: self.max_frame_bytes });
        }
        numbers.chunks(numbers.len().div_ceil(2)).try_for_each(|half| {
            let mut part = command;
            if let FromBackend::Multicast { handles, .. }
            | FromBackend::Hurry { handles }
            | FromBackend::Join { handles, .. }
            | FromBackend::Leave { handles, .. } = &mut part
            {
                *handles = half.into();
            }
            self.put(part, out)
        })
    }
}

pub(crate) fn check_name(name: &str, limit: usize) -> Result<(), Rejection> {
    let bytes = name.len();
    (1..=limit).contains(&bytes).then_some(()).ok_or(Rejection::BadName { bytes, limit })
}

fn check_reason(reason: Reason) -> Result<(), Rejection> {
    let allowed = reason.is_custom() || [Reason::KICKED, Reason::REPLACED].contains(&reason);
    allowed.then_some(()).ok_or(Rejection::BadReason(reason))
}
