//! A scenario's results, as tables, as JSON and as a page.

mod chart;
mod table;
mod text;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use chart::{Axis, Chart};
use serde_json::{Map, Value};
pub use table::Table;
use text::escape;
pub use text::short;

use crate::options::Options;

const STYLE: &str = include_str!("style.css");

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

    /// Prints the report, and writes the page if `options` ask for one. Any failure is then an
    /// error.
    pub fn publish(&self, options: &Options) -> Result<()> {
        self.print(options.json)?;
        if let Some(folder) = &options.report {
            eprintln!("Wrote {}", self.write_page(folder)?.display());
        }
        ensure!(self.failures.is_empty(), "the run failed: {}", self.failures.join("; "));
        Ok(())
    }

    fn print(&self, as_json: bool) -> Result<()> {
        let text = if as_json { format!("{}\n", self.to_json()) } else { self.to_text() };
        std::io::stdout().write_all(text.as_bytes()).context("cannot print the report")
    }

    /// Creates the report's folder. Call this before the run, so that a bad folder does not cost
    /// its results.
    pub fn prepare_folder(folder: &Path) -> Result<()> {
        let made = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        made.map(drop).with_context(|| format!("cannot write a report to {}", folder.display()))
    }

    /// Writes the page, and each of its charts as a file too.
    fn write_page(&self, folder: &Path) -> Result<PathBuf> {
        let write = |name: String, text: String| {
            let path = folder.join(name);
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
            anyhow::Ok(path)
        };
        for (number, chart) in (1..).zip(&self.charts) {
            write(format!("{}-{number}.svg", self.scenario), chart.to_svg())?;
        }
        write(format!("{}.html", self.scenario), self.to_html())
    }

    /// The object that `--json` prints.
    pub fn to_json(&self) -> Value {
        let mut object = Value::Object(self.json.clone());
        object["scenario"] = self.scenario.into();
        object["host"] = self.host.as_str().into();
        object["notes"] = self.notes.clone().into();
        object["failures"] = self.failures.clone().into();
        object
    }

    /// The page loads nothing and runs nothing.
    fn to_html(&self) -> String {
        let tables = |tables: &[Table]| tables.iter().map(Table::to_html).collect::<String>();
        let paragraphs = |class: &str, texts: &[String]| {
            texts
                .iter()
                .map(|text| format!("<p class={class}>{}</p>\n", escape(text)))
                .collect::<String>()
        };
        let charts =
            self.charts.iter().map(|chart| format!("<figure>{}</figure>\n", chart.to_svg()));
        format!(
            "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
             <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
             <title>fangate bench {scenario}</title><style>\n{STYLE}</style>\n\
             <h1><span>fangate bench</span> {scenario}</h1>\n<p>{work}<br><span class=host>{host}</span></p>\n\
             {failures}{tables}{notes}<div class=charts>\n{charts}</div>\n{details}</html>\n",
            scenario = self.scenario,
            work = escape(&self.work),
            host = escape(&self.host),
            failures = paragraphs("failure", &self.failures),
            tables = tables(&self.tables),
            notes = paragraphs("note", &self.notes),
            charts = charts.collect::<String>(),
            details = tables(&self.details),
        )
    }

    fn to_text(&self) -> String {
        let tables = self.tables.iter().map(|table| format!("\n{}", table.to_text()));
        let notes: String = self.notes.iter().map(|note| format!("\n{note}")).collect();
        let head = format!("{}: {}\n{}\n", self.scenario, self.work, self.host);
        format!("{head}{}{notes}\n", tables.collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let page = report.to_html();
        assert!(!page.contains("<script") && !page.contains("NaN"), "{page}");
        assert!(page.contains("&lt;script&gt;"));
    }
}
