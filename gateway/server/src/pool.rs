//! The login pool, where handshakes and token checks run.

use std::sync::{PoisonError, RwLock};

use crossbeam_channel::Receiver;
use fangate_gateway_core::{Job, LobbyMail, Post};

use crate::runner::Shared;
use crate::token::Verifier;

/// In a storm of logins, those who are already playing go first.
const NICENESS: i32 = 5;

pub(crate) fn serve(jobs: &Receiver<Option<Job>>, verifier: &RwLock<Verifier>, shared: &Shared) {
    // On Linux this concerns the calling thread alone. Without it logins only compete as equals.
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
