//! A suite's cases. One that comes from a dataset is made from its row only when it is needed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proofmark_evidence::Digest;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::Case;
use crate::Problem;
use crate::dataset::{self, Slot, Spool};
use crate::document::Document;
use crate::harness::Resolver;
use crate::template::Wanted;

const MAX_CASES: usize = 1_000_000;

#[derive(Debug, Clone, Default)]
pub struct Cases {
    entries: Vec<Entry>,
    /// Datasets, and the sources of hidden files and of tests: what holds expected values.
    pub private: BTreeSet<PathBuf>,
}

#[derive(Debug, Clone)]
enum Entry {
    Written(Arc<Case>),
    Row { dataset: Arc<Dataset>, id: Box<str>, tags: Box<[String]>, line: usize, slot: Slot },
}

#[derive(Debug)]
struct Dataset {
    path: PathBuf,
    template: Case,
    /// The suite, and the template's place in it.
    document: Arc<Document>,
    at: String,
    rows: Spool,
}

impl Dataset {
    fn case(&self, row: Map<String, Value>, line: usize) -> Result<Case, Problem> {
        let mut case = self.template.clone();
        case.vars.get_or_insert_default().extend(row);
        case.prepare(&self.document, &self.at).map_err(|problem| {
            let template = problem
                .place
                .map(|place| format!(" (for {}:{})", place.file.display(), place.line));
            Problem::on_line(&self.path, line, problem.message + &template.unwrap_or_default())
        })?;
        Ok(case)
    }
}

impl Cases {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn id(&self, index: usize) -> &str {
        match &self.entries[index] {
            Entry::Written(case) => &case.id,
            Entry::Row { id, .. } => id,
        }
    }

    pub fn tags(&self, index: usize) -> &[String] {
        match &self.entries[index] {
            Entry::Written(case) => &case.tags.0,
            Entry::Row { tags, .. } => tags,
        }
    }

    /// The case, or its template: right in all that a row cannot change.
    pub fn shape(&self, index: usize) -> &Case {
        match &self.entries[index] {
            Entry::Written(case) => case,
            Entry::Row { dataset, .. } => &dataset.template,
        }
    }

    /// Each case that is written out, and each template once.
    pub fn shapes(&self) -> impl Iterator<Item = &Case> {
        let is_new =
            |index: &usize| *index == 0 || !std::ptr::eq(self.shape(*index), self.shape(index - 1));
        (0..self.len()).filter(is_new).map(|index| self.shape(index))
    }

    pub fn get(&self, index: usize) -> Result<Arc<Case>, Problem> {
        match &self.entries[index] {
            Entry::Written(case) => Ok(case.clone()),
            Entry::Row { dataset, id, line, slot, .. } => {
                let row = dataset
                    .rows
                    .get(*slot)
                    .map_err(|error| Problem::on_line(&dataset.path, *line, error))?;
                let mut case = dataset.case(row, *line)?;
                case.id = id.to_string();
                Ok(Arc::new(case))
            }
        }
    }

    pub fn push(&mut self, case: Case) {
        self.private.extend(case.private_paths().map(Path::to_owned));
        self.entries.push(Entry::Written(Arc::new(case)));
    }

    /// Validates every row, and keeps of each only what a plan needs.
    pub(super) fn push_dataset(
        &mut self,
        mut template: Case,
        file: &Path,
        (document, at): (&Arc<Document>, &str),
        resolver: &mut Resolver<'_>,
    ) -> Result<(), Problem> {
        let real = document.existing(&format!("{at}.dataset"), file, false)?;
        let path = document.shown(file);
        let failed = |error: std::io::Error| Problem::in_file(&path, error);
        resolver
            .sources
            .push((path.clone(), Digest::of_file(&real).map_err(failed)?.0.to_string()));
        self.private.insert(real);
        let numbered = template.id.is_empty();
        if numbered {
            template.id = "row".into();
        }
        template.line = document.outline.position(at).0;
        let wanted = Wanted::by(&serde_json::json!(template));

        let dataset = Arc::new(Dataset {
            path: path.clone(),
            template,
            document: document.clone(),
            at: at.into(),
            rows: Spool::default(),
        });
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.split('.').next().unwrap_or_default();
        let first = self.len();
        let warnings = dataset::read(&path, &wanted, &mut |row| {
            if self.len() >= MAX_CASES {
                return Err(Problem::on_line(
                    &path,
                    row.line,
                    format!("the suite has more cases than the limit of {MAX_CASES}"),
                ));
            }
            let slot = dataset.rows.put(&row.values).map_err(failed)?;
            let case = dataset.case(row.values, row.line)?;
            self.private.extend(case.private_paths().map(Path::to_owned));
            let id = if numbered { format!("{stem}-{}", self.len() - first + 1) } else { case.id };
            let (dataset, tags) = (dataset.clone(), case.tags.0.into());
            self.entries.push(Entry::Row { dataset, id: id.into(), tags, line: row.line, slot });
            Ok(())
        })?;
        resolver.warnings.extend(warnings);
        if self.len() == first {
            Err(Problem::in_file(path, "the dataset has no rows"))
        } else {
            Ok(())
        }
    }

    pub(super) fn check_ids(&self, document: &Document) -> Result<(), Problem> {
        let mut order: Vec<usize> = (0..self.len()).collect();
        order.sort_by_key(|index| self.id(*index));
        let twins = order.windows(2).filter(|pair| self.id(pair[0]) == self.id(pair[1]));
        let Some(&[first, second]) = twins.min_by_key(|pair| pair[1]) else { return Ok(()) };
        let place = |index: usize| match &self.entries[index] {
            Entry::Written(case) => (&document.path, case.line),
            Entry::Row { dataset, line, .. } => (&dataset.path, *line),
        };
        let ((earlier_file, earlier_line), (file, line)) = (place(first), place(second));
        let elsewhere = (earlier_file != file).then(|| format!(" of {}", earlier_file.display()));
        let (id, elsewhere) = (self.id(first), elsewhere.unwrap_or_default());
        let message = format!(
            "duplicate case id `{id}`: it is already used on line {earlier_line}{elsewhere}"
        );
        Err(Problem::on_line(file, line, message))
    }
}

impl FromIterator<Case> for Cases {
    fn from_iter<I: IntoIterator<Item = Case>>(written: I) -> Self {
        let mut cases = Self::default();
        written.into_iter().for_each(|case| cases.push(case));
        cases
    }
}

/// A dataset stands as its template; its digest is kept beside the suite's.
impl Serialize for Cases {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.shapes())
    }
}
