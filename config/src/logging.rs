//! The servers' log, on standard error.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use tracing::callsite::Identifier;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::early_warnings::take_early_warnings;
use crate::output::{QueuedLines, start_writer};
use crate::{Toml, Value, text_of};

/// Each statement in the code may log this many lines in one window.
const LINES_PER_WINDOW: u64 = 100;
const WINDOW: Duration = Duration::from_secs(10);

static LEVEL: RwLock<LevelFilter> = RwLock::new(LevelFilter::INFO);
static SUPPRESSED: AtomicU64 = AtomicU64::new(0);

/// How many lines the rate limit has left out.
pub fn suppressed_log_lines() -> u64 {
    SUPPRESSED.load(Ordering::Relaxed)
}

/// How much is logged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogLevel(LevelFilter);

/// What a line of the log looks like.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    /// A message, then `key=value` pairs.
    Text,
    /// An object.
    Json,
}

impl LogLevel {
    /// Starts logging, unless the program has already set that up.
    pub fn install(self, format: LogFormat) {
        self.apply();
        let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| QueuedLines);
        let lines = match format {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        if tracing_subscriber::registry().with(lines).with(LineFilter::default()).try_init().is_ok()
        {
            start_writer();
        }
        for warning in take_early_warnings() {
            tracing::warn!("{warning}");
        }
    }

    /// Changes the level of a log that is running.
    pub fn apply(self) {
        *LEVEL.write().unwrap_or_else(PoisonError::into_inner) = self.0;
        tracing::callsite::rebuild_interest_cache();
    }
}

/// Applies the level and the rate limit. It keeps each statement's window, and its lines in it.
#[derive(Default)]
struct LineFilter(Mutex<HashMap<Identifier, (Instant, u64)>>);

fn is_wanted(metadata: &Metadata<'_>) -> bool {
    // The NATS client logs every attempt to connect; the servers say once what matters.
    !metadata.target().starts_with("async_nats")
        && *metadata.level() <= *LEVEL.read().unwrap_or_else(PoisonError::into_inner)
}

impl<S: Subscriber> Layer<S> for LineFilter {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if is_wanted(metadata) { Interest::always() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        is_wanted(metadata)
    }

    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let mut windows = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let (start, lines) = windows.entry(event.metadata().callsite()).or_insert((now, 0));
        if now >= *start + WINDOW {
            *start = now;
            *lines = 0;
        }
        *lines += 1;
        let is_over = *lines > LINES_PER_WINDOW;
        SUPPRESSED.fetch_add(is_over.into(), Ordering::Relaxed);
        !is_over
    }
}

impl Value for LogLevel {
    const PLACEHOLDER: &'static str = "LEVEL";

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        match text_of(value)?.as_str() {
            // A template leaves a variable empty, which `tracing` would take for `error`.
            "" => Ok(Self(LevelFilter::INFO)),
            text => text
                .parse()
                .map(Self)
                .map_err(|_| "expected off, error, warn, info or debug".into()),
        }
    }

    fn show(&self) -> Toml {
        self.0.to_string().into()
    }
}

impl Value for LogFormat {
    const PLACEHOLDER: &'static str = "text|json";

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        match &text_of(value)?[..] {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("expected text or json".into()),
        }
    }

    fn show(&self) -> Toml {
        format!("{self:?}").to_lowercase().into()
    }
}
