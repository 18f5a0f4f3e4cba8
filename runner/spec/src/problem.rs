//! A [`Problem`]: what is wrong with a spec, and where.

use std::fmt;
use std::path::PathBuf;

/// An error or a warning about a spec.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    /// The cause, and where possible the fix.
    pub message: String,
    /// Where it is; `None` for the command line.
    pub place: Option<Box<Place>>,
}

/// A place in a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub file: PathBuf,
    /// From 1; 0 when the whole file is meant.
    pub line: usize,
    pub column: usize,
    /// The source line, and the caret's offset in it.
    snippet: Option<(String, usize)>,
}

impl Problem {
    /// A problem with the command line, or with several files together.
    pub fn usage(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: None }
    }

    pub(crate) fn in_file(file: impl Into<PathBuf>, message: impl ToString) -> Self {
        Self::at(file, "", (0, 0), message)
    }

    pub(crate) fn on_line(file: impl Into<PathBuf>, line: usize, message: impl ToString) -> Self {
        Self::at(file, "", (line, 0), message)
    }

    pub(crate) fn at(
        file: impl Into<PathBuf>,
        text: &str,
        (line, column): (usize, usize),
        message: impl ToString,
    ) -> Self {
        const RADIUS: usize = 60;
        let snippet = line.checked_sub(1).and_then(|index| text.lines().nth(index)).map(|source| {
            let skipped = column.saturating_sub(1 + RADIUS);
            let visible = source.chars().skip(skipped).take(2 * RADIUS);
            let shown = visible.map(|c| if c.is_control() { ' ' } else { c }).collect();
            (shown, column.saturating_sub(1 + skipped))
        });
        let place = Place { file: file.into(), line, column, snippet };
        Self { message: message.to_string(), place: Some(Box::new(place)) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(place) = &self.place else { return f.write_str(&self.message) };
        let Place { file, line, column, snippet } = &**place;
        match line {
            0 => write!(f, "{}: {}", file.display(), self.message)?,
            _ if *column == 0 => write!(f, "{}:{line}: {}", file.display(), self.message)?,
            _ => write!(f, "{}:{line}:{column}: {}", file.display(), self.message)?,
        }
        if let Some((source, caret)) = snippet {
            write!(f, "\n{line:>5} | {source}\n{:>5} | {:>caret$}^", "", "")?;
        }
        Ok(())
    }
}

impl std::error::Error for Problem {}

/// Names the valid word nearest to `word`, or lists them all when none is near.
pub fn nearest_hint<'a>(word: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    let typed: String = word.chars().take(100).collect::<String>().to_lowercase();
    let likeness = |candidate: &str| {
        strsim::normalized_damerau_levenshtein(&typed, candidate)
            + strsim::jaro_winkler(&typed, candidate)
    };
    let longer = valid.iter().filter(|candidate| typed.len() > 2 && candidate.starts_with(&typed));
    if let several @ [_, _, ..] = &longer.copied().collect::<Vec<_>>()[..] {
        return format!("did you mean `{}`?", several.join("` or `"));
    }
    match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(best) if likeness(best) > 1.2 => format!("did you mean `{best}`?"),
        _ => format!("expected one of: {}", valid.join(", ")),
    }
}
