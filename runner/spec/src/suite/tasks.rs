//! Task files, the harness format's own kind of suite.

use serde::Deserialize;
use serde_json::Value;

use super::{Case, Check, SuiteFile};
use crate::Problem;
use crate::document::Document;
use crate::forms::List;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskFile {
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    variants: Value,
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    id: String,
    prompt: String,
    split: Option<String>,
    #[serde(default)]
    expect_contains: List<String>,
}

pub(super) fn read(document: &Document, warnings: &mut Vec<Problem>) -> Result<SuiteFile, Problem> {
    let TaskFile { metadata, variants, tasks } = document.parse()?;
    if !variants.is_null() {
        warnings.push(
            document.problem("variants", "variants are not run; name each harness with --harness"),
        );
    }
    let case = |task: Task| {
        let mut case = Case::default();
        case.set_prompt(task.prompt);
        (case.id, case.tags) = (task.id, List(task.split.into_iter().collect()));
        case.checks = task.expect_contains.0.into_iter().map(Check::OutputContains).collect();
        case
    };
    let text = |key: &str| metadata[key].as_str().map(str::to_owned);
    Ok(SuiteFile {
        name: text("id"),
        description: text("description"),
        cases: tasks.into_iter().map(case).collect(),
        ..SuiteFile::default()
    })
}
