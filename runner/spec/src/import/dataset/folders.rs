//! Rows that are whole files, or directories of them.

use std::io::Read;
use std::path::{Path, PathBuf};

use proofmark_evidence::Digest;
use serde_json::{Map, Value};

use super::parts::is_visible;
use super::{MAX_ROW_BYTES, NOT_UTF8, Row, Source, Visit, row_too_large, unreadable};
use crate::file::document;
use crate::problem::Problem;
use crate::template::Wanted;

/// A text file is one row, with its `name` and its `text`.
pub(super) fn read_file(source: &Source<'_>, visit: Visit<'_>) -> Result<(), Problem> {
    let (name, text) = (&source.part.stem, content(source, &source.part.path)?);
    let values =
        Map::from_iter([("name".into(), name.as_str().into()), ("text".into(), text.into())]);
    visit(Row { line: 0, name: Some(name.clone()), values })
}

/// Each directory is one row. Its columns are its `name`, the text of each file that the templates
/// use, by the file's stem, and the path of each directory in it.
pub(super) fn read(
    source: &Source<'_>,
    wanted: &Wanted,
    files: &mut Vec<document::Source>,
    visit: Visit<'_>,
) -> Result<(), Problem> {
    let mut cases = entries(&source.part.path)?;
    cases.retain(|path| path.is_dir());
    if cases.is_empty() {
        let glob = source.options.path.join("*.jsonl");
        let message = format!(
            "has no directory for any case; for files of rows, write a glob such as {}",
            glob.display()
        );
        return Err(Problem::in_file(&source.part.path, message));
    }
    for case in cases {
        let mut values = Map::new();
        for path in entries(&case)? {
            let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
            let column = name.unwrap_or_default().to_string_lossy().into_owned();
            let value: Value = if path.is_dir() {
                path.canonicalize()
                    .map_err(|error| unreadable(&path, error))?
                    .to_string_lossy()
                    .into()
            } else if wanted.count_in([&column]) > 0 {
                let (digest, _) =
                    Digest::of_file(&path).map_err(|error| unreadable(&path, error))?;
                files.push((path.clone(), digest.to_string()));
                content(source, &path)?.into()
            } else {
                continue;
            };
            if values.insert(column.clone(), value).is_some() {
                return Err(Problem::in_file(
                    &case,
                    format!("two of its entries would be the column `{column}`; rename one"),
                ));
            }
        }
        let name = case.file_name().unwrap_or_default().to_string_lossy().into_owned();
        values.entry("name").or_insert(name.as_str().into());
        visit(Row { line: 0, name: Some(name), values })?;
    }
    Ok(())
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>, Problem> {
    let listed = directory.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let listed = listed.map_err(|error| unreadable(directory, error))?;
    let visible = listed.iter().filter(|entry| is_visible(&entry.file_name()));
    let mut paths: Vec<PathBuf> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

/// A file's text, without the line end that editors put last, which is no part of an answer.
fn content(source: &Source<'_>, path: &Path) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    let mut limited = source.text(path)?.take(MAX_ROW_BYTES as u64 + 1);
    limited.read_to_end(&mut bytes).map_err(|error| unreadable(path, error))?;
    if bytes.len() > MAX_ROW_BYTES {
        return Err(Problem::in_file(path, row_too_large()));
    }
    let text = str::from_utf8(&bytes).map_err(|_| Problem::in_file(path, NOT_UTF8))?;
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).to_owned())
}
