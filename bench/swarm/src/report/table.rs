//! Rows and columns, for the terminal and for the page.

use super::text::escape;

/// A table whose first column names its rows.
#[derive(Debug)]
pub struct Table {
    title: String,
    /// The table's rows, of which the first is the header.
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with this header and no rows yet.
    pub fn new(title: impl Into<String>, header: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self { title: title.into(), rows: Vec::new() };
        table.row(header);
        table
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.rows.push(cells.into_iter().map(|cell| cell.to_string()).collect());
    }

    pub(super) fn to_text(&self) -> String {
        let width = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
        };
        let mut text = format!("{}\n", self.title);
        for row in &self.rows {
            text.extend(row.iter().enumerate().map(|(column, cell)| match column {
                0 => format!("  {cell:<0$}", width(column)),
                _ => format!("  {cell:>0$}", width(column)),
            }));
            text.push('\n');
        }
        text
    }

    pub(super) fn to_html(&self) -> String {
        let rows = self.rows.iter().enumerate().map(|(index, row)| {
            let tag = if index == 0 { "th" } else { "td" };
            let cells = row.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell)));
            format!("<tr>{}</tr>\n", cells.collect::<String>())
        });
        let title = escape(&self.title);
        let rows = rows.collect::<String>();
        format!("<section><h2>{title}</h2><table>\n{rows}</table></section>\n")
    }
}
