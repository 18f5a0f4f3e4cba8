//! A table of text, for a terminal or for Markdown.

use comfy_table::{ColumnConstraint, ContentArrangement, Width};

use super::text::{markdown, one_line, visible};

const GAP: u16 = 2;

/// A wider cell wraps, so that one long text does not pad every row.
const WIDEST: u16 = 200;

/// Rows of raw text, which is escaped only when the table is shown.
#[derive(Debug, Default)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with this header and no rows.
    pub fn new<T: ToString>(header: impl IntoIterator<Item = T>) -> Self {
        Self { header: header.into_iter().map(|name| name.to_string()).collect(), rows: Vec::new() }
    }

    /// Adds a row.
    pub fn push<T: ToString>(&mut self, row: impl IntoIterator<Item = T>) {
        self.rows.push(row.into_iter().map(|cell| cell.to_string()).collect());
    }

    /// The table without the columns in which every cell is `-`.
    pub fn without_empty_columns(mut self) -> Self {
        let is_used = |column: usize| self.rows.iter().any(|row| row[column] != "-");
        let used = Vec::from_iter((0..self.header.len()).map(is_used));
        for row in self.rows.iter_mut().chain([&mut self.header]) {
            let mut used = used.iter();
            row.retain(|_| used.next() == Some(&true));
        }
        self
    }

    /// The table in aligned columns, by the width that a terminal gives each character. Where the
    /// screen's `width` is known, cells wrap within their columns.
    pub fn plain(&self, width: Option<u16>) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING);
        if let Some(width) = width {
            table.set_width(width).set_content_arrangement(ContentArrangement::Dynamic);
        }
        for row in [&self.header].into_iter().chain(&self.rows) {
            table.add_row(row.iter().map(|cell| one_line(&visible(cell))));
        }
        for column in table.column_iter_mut() {
            column
                .set_padding((0, GAP))
                .set_constraint(ColumnConstraint::UpperBoundary(Width::Fixed(WIDEST + GAP)));
        }
        table.trim_fmt() + "\n"
    }

    /// The table in GitHub's Markdown.
    pub fn markdown(&self) -> String {
        let line = |row: &Vec<String>| {
            format!(
                "| {} |\n",
                row.iter().map(|cell| markdown(cell)).collect::<Vec<_>>().join(" | ")
            )
        };
        let rule = format!("|{}\n", "---|".repeat(self.header.len()));
        [line(&self.header), rule].into_iter().chain(self.rows.iter().map(line)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_under_wide_and_combining_characters() {
        let mut table = Table::new(["case", "result"]);
        table.push(["日本語", "pass"]);
        table.push(["e\u{301}", ""]);
        table.push(["e\u{301}\n!", "fail"]);
        assert_eq!(
            table.plain(None),
            "case    result\n日本語  pass\ne\u{301}\ne\u{301} !     fail\n"
        );
    }

    #[test]
    fn on_a_narrow_screen_a_cell_wraps_within_its_column() {
        let mut table = Table::new(["case", "result"]);
        table.push(["word ".repeat(40), "pass".into()]);
        let shown = table.plain(Some(40));
        assert!(shown.lines().all(|line| line.len() <= 40) && shown.matches("word").count() == 40);
    }

    #[test]
    fn a_cell_of_any_length_is_shown_whole() {
        let mut table = Table::new(["case", "result"]);
        table.push(["x".repeat(70_000), "pass".into()]);
        let shown = table.plain(None);
        assert_eq!(shown.matches('x').count(), 70_000);
        assert!(shown.lines().all(|line| line.len() <= 208));
    }
}
