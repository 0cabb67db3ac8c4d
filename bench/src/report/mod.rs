//! A scenario's results, as tables, as JSON and as a page.

mod chart;
mod page;
mod table;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use chart::{Axis, Chart};
use serde_json::{Map, Value};
pub use table::Table;

/// What a scenario found.
#[derive(Debug, Default)]
pub struct Report {
    scenario: &'static str,
    work: String,
    host: String,
    json: Map<String, Value>,
    /// Shown on the terminal and on the page.
    pub tables: Vec<Table>,
    /// Shown on the page only, under the charts.
    pub details: Vec<Table>,
    /// Shown on the page.
    pub charts: Vec<Chart>,
    /// What a reader has to know to read the figures rightly.
    pub notes: Vec<String>,
    /// If there is any, the command exits with an error.
    pub failures: Vec<String>,
}

impl Report {
    /// An empty report. `work` says in a sentence what was run. Make it before pinning this
    /// thread, since it counts the cores.
    pub fn new(scenario: &'static str, work: impl Into<String>) -> Self {
        Self { scenario, work: work.into(), host: crate::host::describe(), ..Self::default() }
    }

    /// Sets a key of the JSON object.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.json.insert(key.into(), value.into());
    }

    /// Sets `name` within the object at `key`, as for a figure by system or by mode.
    pub fn set_in(&mut self, key: &str, name: &str, value: impl Into<Value>) {
        self.json.entry(key).or_insert(Value::Null)[name] = value.into();
    }

    pub(crate) fn print(&self, as_json: bool) -> Result<()> {
        let text = if as_json { format!("{}\n", self.to_json()) } else { self.to_text() };
        std::io::stdout().write_all(text.as_bytes()).context("cannot print the report")
    }

    /// Called before the run, so that a bad folder does not cost its results.
    pub(crate) fn prepare_folder(folder: &Path) -> Result<()> {
        let made = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        made.map(drop).with_context(|| format!("cannot write a report to {}", folder.display()))
    }

    /// Writes the page, and each of its charts as a file too.
    pub(crate) fn write_page(&self, folder: &Path) -> Result<PathBuf> {
        let write = |name: String, text: String| {
            let path = folder.join(name);
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
            anyhow::Ok(path)
        };
        for (number, chart) in (1..).zip(&self.charts) {
            write(format!("{}-{number}.svg", self.scenario), chart.to_svg())?;
        }
        write(format!("{}.html", self.scenario), page::render(self))
    }

    fn to_json(&self) -> Value {
        let mut object = Value::Object(self.json.clone());
        object["scenario"] = self.scenario.into();
        object["host"] = self.host.as_str().into();
        object["notes"] = self.notes.clone().into();
        object["failures"] = self.failures.clone().into();
        object
    }

    fn to_text(&self) -> String {
        let tables = self.tables.iter().map(|table| format!("\n{}", table.to_text()));
        let notes: String = self.notes.iter().map(|note| format!("\n{note}")).collect();
        let head = format!("{}: {}\n{}\n", self.scenario, self.work, self.host);
        format!("{head}{}{notes}\n", tables.collect::<String>())
    }
}

/// A number to three digits, with `k`, `M` or `G`.
pub fn short(number: f64) -> String {
    let units = [(999.5e6, 1e9, "G"), (999.5e3, 1e6, "M"), (999.5, 1e3, "k")];
    let (_, scale, unit) =
        units.into_iter().find(|(from, ..)| number.abs() >= *from).unwrap_or((0.0, 1.0, ""));
    let scaled = number / scale;
    let decimals = [99.95, 9.995].iter().filter(|&&bound| scaled.abs() < bound).count();
    let digits = format!("{scaled:.decimals$}");
    let digits =
        if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{unit}")
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.0, 0.25, 10.0, 100.0, 999.7, 1234.0, 20e6, 123.4e9].map(short);
        assert_eq!(shown, ["0", "0.25", "10", "100", "1k", "1.23k", "20M", "123G"]);
    }

    #[test]
    fn markup_from_a_server_stays_text_on_the_page() {
        let markup = "<script>alert(1)</script>";
        let mut report = Report::new("crowd", markup);
        let mut table = Table::new(markup, [markup]);
        table.row([markup]);
        report.tables.push(table);
        report.charts.push(Chart::bars(markup, markup, [(markup, 1.0)]));
        let mut lines = Chart::lines(markup, Axis::linear(markup), Axis::logarithmic(markup));
        lines.add_line(markup, [(0.0, 0.0), (1.0, f64::NAN)]);
        report.charts.push(lines);
        report.notes.push(markup.into());
        report.failures.push(markup.into());
        let page = page::render(&report);
        assert!(!page.contains("<script") && !page.contains("NaN"), "{page}");
        assert!(page.contains("&lt;script&gt;"));
    }
}
