//! The HTML page. It loads nothing and runs nothing.

use super::{Report, Table, escape};

const STYLE: &str = "
body { margin: 0 auto; max-width: 1180px; padding: 24px; background: #f5f6f8; color: #1c2330;
       font: 15px/1.5 system-ui, sans-serif }
h1 { margin: 0 } h1 span, .host { color: #667085; font-weight: normal }
h2 { font-size: 15px; margin: 0 0 8px }
section, figure { background: #fff; border: 1px solid #e0e3e9; border-radius: 8px; margin: 16px 0;
                  padding: 16px; overflow-x: auto }
.charts { display: grid; gap: 16px; grid-template-columns: repeat(auto-fill, minmax(min(480px, 100%), 1fr)) }
.charts figure { margin: 0; padding: 4px } svg { width: 100%; height: auto; display: block }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: 4px 12px; text-align: right; border-bottom: 1px solid #eef0f3; white-space: nowrap }
th { color: #667085; font-weight: 600 } th:first-child, td:first-child { text-align: left }
.failure { background: #fdecea; border-left: 4px solid #c62828; padding: 8px 12px }
";

pub(super) fn render(report: &Report) -> String {
    let tables = |tables: &[Table]| tables.iter().map(Table::to_html).collect::<String>();
    let paragraphs = |class: &str, texts: &[String]| {
        texts
            .iter()
            .map(|text| format!("<p class={class}>{}</p>\n", escape(text)))
            .collect::<String>()
    };
    let charts = report.charts.iter().map(|chart| format!("<figure>{}</figure>\n", chart.to_svg()));
    format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <title>fangate bench {scenario}</title><style>{STYLE}</style>\n\
         <h1><span>fangate bench</span> {scenario}</h1>\n<p>{work}<br><span class=host>{host}</span></p>\n\
         {failures}{tables}{notes}<div class=charts>\n{charts}</div>\n{details}</html>\n",
        scenario = report.scenario,
        work = escape(&report.work),
        host = escape(&report.host),
        failures = paragraphs("failure", &report.failures),
        tables = tables(&report.tables),
        notes = paragraphs("note", &report.notes),
        charts = charts.collect::<String>(),
        details = tables(&report.details),
    )
}
