//! Says why io_uring cannot be used, and what cures it.

use std::io;

/// io_uring could not be set up. The message names the cause and its cure.
#[derive(Debug, thiserror::Error)]
#[error("io_uring is unavailable ({error}): {advice}")]
pub struct UringUnavailable {
    /// What the kernel said.
    pub error: io::Error,
    /// The cause and its cure.
    pub advice: &'static str,
}

impl From<io::Error> for UringUnavailable {
    fn from(error: io::Error) -> Self {
        let disabled = std::fs::read_to_string("/proc/sys/kernel/io_uring_disabled")
            .is_ok_and(|value| value.trim() != "0");
        Self { advice: advice(error.raw_os_error(), disabled), error }
    }
}

fn advice(errno: Option<i32>, disabled_by_sysctl: bool) -> &'static str {
    match errno {
        Some(libc::EPERM | libc::EACCES) if disabled_by_sysctl => {
            "the kernel.io_uring_disabled sysctl forbids it; run `sysctl -w kernel.io_uring_disabled=0`"
        }
        Some(libc::EPERM | libc::EACCES) => {
            "a seccomp filter or security module forbids it, as Docker's default profile does; \
             allow io_uring_setup, io_uring_enter and io_uring_register"
        }
        Some(libc::ENOSYS) => {
            "the kernel lacks it or a seccomp filter hides it; use Linux 6.1 or later with CONFIG_IO_URING"
        }
        Some(libc::ENOMEM) => {
            "the locked-memory limit is too low; raise it with `ulimit -l` or LimitMEMLOCK=, or use fewer workers"
        }
        Some(libc::EMFILE | libc::ENFILE) => {
            "no descriptor is free; raise the limit with `ulimit -n` or LimitNOFILE="
        }
        _ => "the kernel lacks a feature that the gateway needs; use Linux 6.1 or later",
    }
}

#[cfg(test)]
mod tests {
    use super::advice;

    #[test]
    fn each_cause_has_its_own_cure() {
        assert!(advice(Some(libc::EPERM), true).contains("io_uring_disabled=0"));
        assert!(advice(Some(libc::EPERM), false).contains("seccomp"));
        assert!(advice(Some(libc::ENOSYS), false).contains("CONFIG_IO_URING"));
        assert!(advice(Some(libc::ENOMEM), false).contains("LimitMEMLOCK"));
        assert!(advice(Some(libc::EINVAL), false).contains("6.1"));
    }
}
