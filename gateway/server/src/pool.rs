//! The login pool, where handshakes and token checks run.

use std::sync::{PoisonError, RwLock};

use crossbeam_channel::Receiver;
use fangate_gateway_core::{Job, LobbyMail, Post};

use crate::runner::Shared;
use crate::token::Verifier;

/// Login threads run at a lower priority, so that a burst of logins does not slow the clients who
/// are already playing.
const NICENESS: i32 = 5;

pub(crate) fn serve(jobs: &Receiver<Option<Job>>, verifier: &RwLock<Verifier>, shared: &Shared) {
    // On Linux, `nice` affects only the calling thread. If it fails, logins merely run at the
    // workers' priority.
    let _ = rustix::process::nice(NICENESS);
    while let Ok(Some(job)) = jobs.recv() {
        shared.mailboxes.deliver(Post::Lobby(match job {
            Job::Handshake(id, key, preamble, message) => {
                LobbyMail::Handshaken(id, key.respond(preamble, &message))
            }
            Job::Tls(id, mut browser, bytes) => {
                browser.receive(&bytes);
                LobbyMail::Secured(id, browser)
            }
            Job::Token(id, token) => {
                let identity =
                    verifier.read().unwrap_or_else(PoisonError::into_inner).verify(&token);
                LobbyMail::Verified(id, identity.and_then(|identity| shared.bans.admit(identity)))
            }
        }));
    }
}
