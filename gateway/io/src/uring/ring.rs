//! The submission and completion queues, and the tags that tie a completion to its request.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use io_uring::types::{CancelBuilder, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};

// About 100 KiB a ring, so that 64 workers fit under the usual 8 MiB locked-memory limit.
const SUBMISSION_ENTRIES: u32 = 512;
const COMPLETION_ENTRIES: u32 = 4096;
/// Newer kernels run only 20 deferred completions per call, so a wait makes up to this many more.
const EXTRA_REAPS: usize = 16;
/// While input keeps coming, a wait lasts this long unless this many completions come sooner.
const GATHER_MICROSECONDS: u32 = 250;
const GATHER_COMPLETIONS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Send,
    Receive,
    /// Waits until a listener has connections.
    Listen,
    Wake,
    Cancel,
    /// Waits until a socket has datagrams.
    Watch,
}

/// A request's `user_data`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Tag {
    pub(super) operation: Operation,
    /// Keeps a late cancellation from hitting the next socket in the same slot.
    pub(super) generation: u16,
    pub(super) index: u32,
}

impl Tag {
    pub(super) fn new(operation: Operation, index: u32) -> Self {
        Self { operation, generation: 0, index }
    }

    fn pack(self) -> u64 {
        (self.operation as u64) << 48 | u64::from(self.generation) << 32 | u64::from(self.index)
    }

    fn unpack(packed: u64) -> Self {
        use Operation::{Cancel, Listen, Receive, Send, Wake, Watch};
        let operation = [Send, Receive, Listen, Wake, Cancel, Watch][(packed >> 48) as usize];
        Self { operation, generation: (packed >> 32) as u16, index: packed as u32 }
    }
}

pub(super) struct Completion {
    pub(super) tag: Tag,
    pub(super) result: io::Result<usize>,
    pub(super) buffer: Option<u16>,
    /// The request is over. It may still carry data.
    pub(super) is_final: bool,
}

pub(super) struct Ring {
    pub(super) inner: IoUring,
    /// Requests that did not fit the submission queue; a few per socket at most.
    overflow: VecDeque<squeue::Entry>,
    in_flight: usize,
    wait_flags: EnterFlags,
    /// While set, no accept, receive or send is started.
    pub(super) suspended: bool,
}

/// What ends a wait before its timeout.
#[derive(Clone, Copy, PartialEq)]
enum WakeOn {
    FirstCompletion,
    /// `GATHER_COMPLETIONS` completions, or any number once `GATHER_MICROSECONDS` have passed.
    Batch,
}

impl Ring {
    pub(super) fn new() -> io::Result<Self> {
        let inner = IoUring::builder()
            .setup_cqsize(COMPLETION_ENTRIES)
            .setup_submit_all()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .build(SUBMISSION_ENTRIES)?;
        // Otherwise an idle gateway shows up as I/O wait in `top`.
        let wait_flags = if inner.params().is_feature_no_iowait() {
            EnterFlags::NO_IOWAIT
        } else {
            EnterFlags::empty()
        };
        Ok(Self { inner, overflow: VecDeque::new(), in_flight: 0, wait_flags, suspended: false })
    }

    /// # Safety
    ///
    /// What the request points at must stay valid and in place until its final completion.
    pub(super) unsafe fn push(&mut self, request: squeue::Entry, tag: Tag) {
        let request = request.user_data(tag.pack());
        self.in_flight += 1;
        // SAFETY: the caller keeps what the request points at valid until its final completion.
        if !self.overflow.is_empty() || unsafe { self.inner.submission().push(&request) }.is_err() {
            self.overflow.push_back(request);
        }
    }

    pub(super) fn cancel(&mut self, target: Tag) {
        // SAFETY: a cancellation points at no memory, so nothing has to outlive it.
        unsafe {
            self.push(
                opcode::AsyncCancel::new(target.pack()).build(),
                Tag::new(Operation::Cancel, 0),
            )
        }
    }

    pub(super) fn cancel_all(&mut self) {
        let request = opcode::AsyncCancel2::new(CancelBuilder::any()).build();
        // SAFETY: a cancellation points at no memory, so nothing has to outlive it.
        unsafe { self.push(request, Tag::new(Operation::Cancel, 0)) }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight == 0
    }

    /// Whether nothing is in flight but the waker's poll, which always is.
    pub(super) fn has_only_waker(&self) -> bool {
        self.in_flight == 1
    }

    /// Submits, and waits up to `timeout` for a completion.
    pub(super) fn turn(&mut self, timeout: Duration) -> io::Result<()> {
        self.turn_until(timeout, WakeOn::FirstCompletion)
    }

    /// Like [`Self::turn`], but it lets completions gather for a moment, so that one wake-up serves
    /// many. That needs Linux 6.12.
    pub(super) fn gathering_turn(&mut self, timeout: Duration) -> io::Result<()> {
        // A send completes as it is submitted, and its socket can send no more until that is seen.
        let may_gather = self.inner.params().is_feature_min_timeout()
            && self.inner.submission().is_empty()
            && timeout > Duration::from_micros(GATHER_MICROSECONDS.into());
        self.turn_until(timeout, if may_gather { WakeOn::Batch } else { WakeOn::FirstCompletion })
    }

    fn turn_until(&mut self, timeout: Duration, wake_on: WakeOn) -> io::Result<()> {
        self.refill();
        self.enter(if self.overflow.is_empty() { timeout } else { Duration::ZERO }, wake_on)?;
        for _ in 0..EXTRA_REAPS {
            if !self.inner.submission().taskrun() && self.overflow.is_empty() {
                break;
            }
            self.refill();
            self.enter(Duration::ZERO, WakeOn::FirstCompletion)?;
        }
        Ok(())
    }

    pub(super) fn next_completion(&mut self) -> Option<Completion> {
        let entry = self.inner.completion().next()?;
        let is_final = !cqueue::more(entry.flags());
        self.in_flight -= usize::from(is_final);
        Some(Completion {
            tag: Tag::unpack(entry.user_data()),
            result: usize::try_from(entry.result())
                .map_err(|_| io::Error::from_raw_os_error(-entry.result())),
            buffer: cqueue::buffer_select(entry.flags()),
            is_final,
        })
    }

    fn refill(&mut self) {
        let mut queue = self.inner.submission();
        // SAFETY: each request came through `push`, whose caller keeps its memory valid.
        while self.overflow.pop_front_if(|request| unsafe { queue.push(request) }.is_ok()).is_some()
        {
        }
    }

    fn enter(&mut self, timeout: Duration, wake_on: WakeOn) -> io::Result<()> {
        let queued = self.inner.submission().len() as u32;
        let submitter = self.inner.submitter();
        // Asking for events also runs deferred work and moves overflowed completions into the queue.
        let outcome = if timeout.is_zero() {
            // SAFETY: each of the `queued` requests came through `push`, whose caller keeps its
            // memory valid, and no extra argument is passed.
            unsafe {
                submitter.enter::<libc::sigset_t>(queued, 0, EnterFlags::GETEVENTS.bits(), None)
            }
        } else {
            let limit = Timespec::from(timeout);
            let mut arguments = SubmitArgs::new().timespec(&limit);
            let mut wanted = 1;
            if wake_on == WakeOn::Batch {
                arguments = arguments.min_wait_usec(GATHER_MICROSECONDS);
                wanted = GATHER_COMPLETIONS;
            }
            submitter.submit_with_args_and_flags(wanted, &arguments, self.wait_flags)
        };
        match outcome.as_ref().map_err(io::Error::raw_os_error) {
            // `EBUSY` and `EAGAIN` mean that completions must be reaped first. What was not
            // submitted stays queued.
            Ok(_) | Err(Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN)) => Ok(()),
            Err(_) => outcome.map(drop),
        }
    }
}
