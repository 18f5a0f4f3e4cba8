//! A suite's [`Cases`]. One that comes from a dataset is made from its row only when it is needed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use proofmark_evidence::Digest;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::case::Case;
use super::resolve;
use crate::file::case::CaseFile;
use crate::file::document::Document;
use crate::harness::Resolver;
use crate::import::dataset::{self, Slot, Spool};
use crate::problem::Problem;
use crate::template::Wanted;

const MAX_CASES: usize = 1_000_000;

/// The cases of a suite, by their index in it.
#[derive(Debug, Clone, Default)]
pub struct Cases {
    entries: Vec<Entry>,
    datasets: Vec<Arc<Dataset>>,
    /// Datasets, and the sources of hidden files and of tests: what holds expected values.
    pub private: BTreeSet<PathBuf>,
}

#[derive(Debug, Clone)]
enum Entry {
    Written(Arc<Case>),
    Row { dataset: usize, id: Box<str>, tags: Box<[String]>, line: usize, slot: Slot },
}

#[derive(Debug)]
struct Dataset {
    template: Template,
    rows: Spool,
    /// The case of its first row.
    first: Case,
    /// The index of its first row among the suite's cases.
    start: usize,
    /// Each row's key, if the rows are numbered.
    keys: Vec<Digest>,
}

/// Gives each row a key from its content, whatever the order of the rows and of their columns.
#[derive(Default)]
struct RowKeys {
    keys: Vec<Digest>,
    occurrences: HashMap<Digest, u32>,
}

impl RowKeys {
    fn add(&mut self, dataset: &str, row: &Map<String, Value>) {
        let sorted: BTreeMap<&String, &Value> = row.iter().collect();
        let content = Digest::of(&serde_json::to_vec(&(dataset, sorted)).expect("a row is JSON"));
        let occurrence = self.occurrences.entry(content).or_default();
        *occurrence += 1;
        self.keys.push(Digest::of(format!("{content} {occurrence}").as_bytes()));
    }
}

/// A case that waits for a row of the dataset at `path`.
#[derive(Debug)]
struct Template {
    path: PathBuf,
    written: CaseFile,
    /// The suite, and the template's place in it.
    document: Arc<Document>,
    at: String,
}

impl Template {
    fn fill(&self, row: Map<String, Value>, line: usize) -> Result<Case, Problem> {
        let mut written = self.written.clone();
        written.vars.get_or_insert_default().extend(row);
        resolve::case(written, &self.document, &self.at).map_err(|problem| {
            let template = problem
                .place
                .map(|place| format!(" (for {}:{})", place.file.display(), place.line));
            Problem::on_line(&self.path, line, problem.message + &template.unwrap_or_default())
        })
    }
}

impl Cases {
    /// How many there are, with each row of a dataset as one.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are none, as in a project file that only gives defaults.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// A case's id, without making the case.
    pub fn id(&self, index: usize) -> &str {
        match &self.entries[index] {
            Entry::Written(case) => &case.id,
            Entry::Row { id, .. } => id,
        }
    }

    /// What identifies a row that has no `id`, and whose number changes when its dataset is
    /// reordered. It is unique in the suite: identical rows differ by their occurrence. `None` for
    /// a case whose author chose its id.
    pub fn row_key(&self, index: usize) -> Option<Digest> {
        let Entry::Row { dataset, .. } = &self.entries[index] else { return None };
        let Dataset { start, keys, .. } = &*self.datasets[*dataset];
        keys.get(index - start).copied()
    }

    /// A case's tags, without making the case.
    pub fn tags(&self, index: usize) -> &[String] {
        match &self.entries[index] {
            Entry::Written(case) => &case.tags,
            Entry::Row { tags, .. } => tags,
        }
    }

    /// The case, or for a row of a dataset the case of the first row.
    ///
    /// It costs nothing, and is right in all that a row cannot change: the turns, the kinds of
    /// check, and the settings. Its texts and paths may be another row's.
    pub fn shape(&self, index: usize) -> &Case {
        match &self.entries[index] {
            Entry::Written(case) => case,
            Entry::Row { dataset, .. } => &self.datasets[*dataset].first,
        }
    }

    /// Each case that is written out, and the first case of each dataset.
    pub fn shapes(&self) -> impl Iterator<Item = &Case> {
        self.firsts().map(|index| self.shape(index))
    }

    /// Every index but those of a dataset's later rows.
    fn firsts(&self) -> impl Iterator<Item = usize> {
        (0..self.len())
            .filter(|index| *index == 0 || !std::ptr::eq(self.shape(*index), self.shape(index - 1)))
    }

    /// The case itself. A row's is made anew, which fails if a path that it names has gone.
    pub fn get(&self, index: usize) -> Result<Arc<Case>, Problem> {
        match &self.entries[index] {
            Entry::Written(case) => Ok(case.clone()),
            Entry::Row { dataset, id, line, slot, .. } => {
                let Dataset { template, rows, .. } = &*self.datasets[*dataset];
                let row = rows
                    .get(*slot)
                    .map_err(|error| Problem::on_line(&template.path, *line, error))?;
                Ok(Arc::new(Case { id: id.to_string(), ..template.fill(row, *line)? }))
            }
        }
    }

    /// Adds a case at the end.
    pub fn push(&mut self, case: Case) {
        self.private.extend(case.private_paths());
        self.entries.push(Entry::Written(Arc::new(case)));
    }

    /// Validates every row, and keeps of each only what a plan needs. `check_shape` sees the first.
    pub(super) fn push_dataset(
        &mut self,
        mut written: CaseFile,
        source: dataset::Source<'_>,
        (document, at): (&Arc<Document>, &str),
        resolver: &mut Resolver<'_>,
        check_shape: impl Fn(&Case) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let path = source.part.path.clone();
        let failed = |error: std::io::Error| Problem::in_file(&path, error);
        self.private.insert(path.canonicalize().map_err(failed)?);
        let is_unnamed = written.id.is_empty();
        if is_unnamed {
            written.id = "row".into();
        }
        let wanted = Wanted::by(&serde_json::json!(written));
        let template =
            Template { path: path.clone(), written, document: document.clone(), at: at.into() };

        let stem = &source.part.stem;
        let (dataset, before) = (self.datasets.len(), self.len());
        let (mut rows, mut first) = (Spool::new(document.host.temporary()), None);
        let mut keys = RowKeys::default();
        let warnings = source.read(&wanted, resolver.sources, &mut |mut row| {
            if self.len() >= MAX_CASES {
                return Err(Problem::on_line(
                    &path,
                    row.line,
                    format!("the suite has more cases than the limit of {MAX_CASES}"),
                ));
            }
            if is_unnamed && row.name.is_none() {
                keys.add(stem, &row.values);
            }
            wanted.respell(&mut row.values);
            let slot = rows.put(&row.values).map_err(failed)?;
            let mut case =
                template.fill(row.values, row.line).map_err(|problem| match &row.name {
                    Some(name) if path.is_dir() => {
                        Problem::in_file(path.join(name), problem.message)
                    }
                    _ => problem,
                })?;
            if is_unnamed {
                case.id = row.name.unwrap_or_else(|| format!("{stem}-{}", self.len() - before + 1));
            }
            if first.is_none() {
                check_shape(&case)?;
                first = Some(case.clone());
            }
            self.private.extend(case.private_paths());
            let (id, tags) = (case.id.into(), case.tags.into());
            self.entries.push(Entry::Row { dataset, id, tags, line: row.line, slot });
            Ok(())
        })?;
        resolver.warnings.extend(warnings);
        let first = first.ok_or_else(|| Problem::in_file(path, "the dataset has no rows"))?;
        let keys = keys.keys;
        self.datasets.push(Arc::new(Dataset { template, rows, first, start: before, keys }));
        Ok(())
    }

    pub(super) fn check_ids(&self, document: &Document) -> Result<(), Problem> {
        let mut order: Vec<usize> = (0..self.len()).collect();
        order.sort_by_key(|index| self.id(*index));
        let twins = order.windows(2).filter(|pair| self.id(pair[0]) == self.id(pair[1]));
        let Some(&[first, second]) = twins.min_by_key(|pair| pair[1]) else { return Ok(()) };
        let place = |index: usize| match &self.entries[index] {
            Entry::Written(case) => (&document.path, case.line),
            Entry::Row { dataset, line, .. } => (&self.datasets[*dataset].template.path, *line),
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
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Stored<'a> {
            Case(&'a Case),
            Template(&'a CaseFile),
        }
        serializer.collect_seq(self.firsts().map(|index| match &self.entries[index] {
            Entry::Written(case) => Stored::Case(case),
            Entry::Row { dataset, .. } => {
                Stored::Template(&self.datasets[*dataset].template.written)
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use crate::{HostEnv, Loader, Offered};

    #[test]
    fn a_numbered_row_keeps_its_key_when_the_dataset_is_reordered() {
        let directory = tempfile::tempdir().unwrap();
        let keys = |rows: &str| {
            let suite = directory.path().join("suite.yaml");
            let cases = "cases: [{id: own, prompt: x}, {dataset: d.csv, prompt: '{{ q }}'}]";
            std::fs::write(&suite, cases).unwrap();
            std::fs::write(directory.path().join("d.csv"), rows).unwrap();
            let mut loader = Loader::new(Offered::default(), HostEnv::capture());
            let cases = loader.suite(&suite).unwrap().cases;
            assert_eq!(cases.row_key(0), None);
            (1..cases.len()).map(|index| cases.row_key(index).unwrap()).collect::<Vec<_>>()
        };
        let (before, after) = (keys("q,a\nx,1\ny,2\nx,1\n"), keys("a,q\n2,y\n1,x\n1,x\n"));
        assert_eq!(after, [before[1], before[0], before[2]]);
        assert_ne!(before[0], before[2]);
    }
}
