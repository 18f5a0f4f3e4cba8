//! The parts of a report, and their plain and Markdown forms.

use super::table::Table;
use super::text::{markdown, one_line};

/// A part of a report that reads the same in a terminal and in Markdown.
pub enum Block {
    Title(String),
    Heading(String),
    Paragraph(String),
    /// A paragraph that must not be missed.
    Alert(String),
    List(Vec<String>),
    Table(Table),
    /// Text that its maker has already laid out and escaped, for each of the two.
    Prepared {
        plain: String,
        markdown: String,
    },
}

impl Block {
    /// Nothing for an empty table, and a count of whatever is past `rows`.
    pub fn table(mut table: Table, rows: usize) -> Vec<Self> {
        let cut = table.rows.len().saturating_sub(rows);
        table.rows.truncate(rows);
        let more = (cut > 0).then(|| Self::Paragraph(format!("and {cut} more, in summary.json")));
        (!table.rows.is_empty()).then_some(Self::Table(table)).into_iter().chain(more).collect()
    }

    /// A list, or nothing if there are no items.
    pub fn list(items: Vec<String>) -> Option<Self> {
        (!items.is_empty()).then_some(Self::List(items))
    }
}

/// The blocks as text for a terminal, which may have a `width`.
pub fn plain_of(blocks: &[Block], width: Option<u16>) -> String {
    let plain = |block: &Block| match block {
        Block::Title(text) | Block::Heading(text) | Block::Paragraph(text) | Block::Alert(text) => {
            format!("{}\n", one_line(text))
        }
        Block::List(items) => items.iter().map(|item| format!("- {}\n", one_line(item))).collect(),
        Block::Table(table) => table.plain(width),
        Block::Prepared { plain, .. } => format!("{plain}\n"),
    };
    blocks.iter().map(plain).collect::<Vec<_>>().join("\n")
}

/// The blocks as Markdown.
pub fn markdown_of(blocks: &[Block]) -> String {
    let marked_up = |block: &Block| match block {
        Block::Title(text) => format!("# {}\n", markdown(text)),
        Block::Heading(text) => format!("## {}\n", markdown(text)),
        Block::Paragraph(text) => format!("{}\n", markdown(text)),
        Block::Alert(text) => format!("**{}**\n", markdown(text)),
        Block::List(items) => items.iter().map(|item| format!("- {}\n", markdown(item))).collect(),
        Block::Table(table) => table.markdown(),
        Block::Prepared { markdown, .. } => format!("{markdown}\n"),
    };
    blocks.iter().map(marked_up).collect::<Vec<_>>().join("\n")
}
