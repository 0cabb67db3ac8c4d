//! Where each attempt's token comes from.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

type Fetched = Result<String, String>;

pub(crate) enum Token {
    /// A token that the caller passed in, which serves for one login.
    Fixed(String),
    Fetched(Fetcher),
}

/// Calls the user's token function, one call at a time.
pub(crate) struct Fetcher {
    function: Arc<Mutex<dyn FnMut() -> Fetched + Send>>,
    /// A call cannot be cancelled, so one that outlasts its attempt serves the next.
    call: Option<JoinHandle<Fetched>>,
}

impl Fetcher {
    pub(crate) fn new(function: impl FnMut() -> Fetched + Send + 'static) -> Self {
        Self { function: Arc::new(Mutex::new(function)), call: None }
    }

    /// Returns a token, or the reason why none came within `limit`.
    pub(crate) async fn fetch(&mut self, limit: Duration) -> Fetched {
        let call = self.call.get_or_insert_with(|| {
            let function = self.function.clone();
            spawn_blocking(move || function.lock().unwrap_or_else(PoisonError::into_inner)())
        });
        let Ok(returned) = timeout(limit, call).await else {
            return Err(format!("the token function did not return within {limit:?}"));
        };
        self.call = None;
        let text = returned.map_err(|panic| panic.to_string())??;
        if !has_token_form(text.trim()) {
            // The text stays out of the message, since it may hold a secret.
            return Err(format!(
                "the {} bytes given are no JWT; the login service may have sent an error page",
                text.len()
            ));
        }
        Ok(text)
    }
}

/// Whether `text` is three runs of Base64 with dots between. The gateway checks everything else.
fn has_token_form(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_+/=".contains(&byte);
    text.split('.').count() == 3 && text.bytes().all(is_allowed)
}
