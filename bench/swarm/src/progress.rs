//! Progress on standard error: a bar on a terminal, and plain lines anywhere.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// A bar that is cleared when it is dropped.
#[derive(Debug)]
pub struct Progress(ProgressBar);

impl Progress {
    /// A bar that counts to `total`.
    pub fn counting(label: impl Into<String>, total: usize) -> Self {
        Self::new(label.into(), total as u64, "{msg:40} {bar:30.cyan/blue} {pos}/{len}")
    }

    /// A bar that fills over `total`, as [`set_elapsed`](Self::set_elapsed) tells it.
    pub fn timed(label: impl Into<String>, total: Duration) -> Self {
        Self::new(label.into(), total.as_millis() as u64, "{msg:40} {bar:30.cyan/blue} {elapsed}")
    }

    /// Moves a counting bar.
    pub fn set_count(&self, count: usize) {
        self.0.set_position(count as u64);
    }

    /// Moves a timed bar.
    pub fn set_elapsed(&self, elapsed: Duration) {
        self.0.set_position(elapsed.as_millis() as u64);
    }

    fn new(label: String, length: u64, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates are constants");
        Self(ProgressBar::new(length).with_style(style).with_message(label))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
