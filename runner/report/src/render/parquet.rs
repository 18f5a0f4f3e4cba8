//! The three Parquet files. Their schemas are declared, so the files of any runs read together.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Float64Builder, Int64Builder, MapBuilder, StringBuilder,
    TimestampMicrosecondBuilder,
};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use proofmark_evidence::payload::Scores;
use proofmark_evidence::{Blobs, Error, Event, Kind, Payload, Run, StoredTrial};
use tempfile::NamedTempFile;

use super::figures::CostBasis;
use super::output::{draft, publish};

/// These bound the memory that an export takes, whatever the size of the run.
const BATCH_BYTES: usize = 256 << 10;
const ROW_GROUP_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Type {
    /// Text with few distinct values.
    Label,
    Text,
    Integer,
    Number,
    Flag,
    Time,
    /// A map of names to numbers.
    Numbers,
}

use Type::*;

const EVENTS: &[(&str, Type)] = &[
    ("run_id", Label),
    ("trial_id", Label),
    ("attempt", Integer),
    ("seq", Integer),
    ("ts", Time),
    ("kind", Label),
    ("source", Label),
    ("data", Text),
    ("raw", Text),
    ("step", Label),
];

const TRIALS: &[(&str, Type)] = &[
    ("run_id", Label),
    ("trial_id", Label),
    ("suite", Label),
    ("case", Label),
    ("harness", Label),
    ("runtime", Label),
    ("runtime_version", Label),
    ("model", Label),
    ("requested_model", Label),
    ("repeat", Integer),
    ("attempt", Integer),
    ("status", Label),
    ("reason", Text),
    ("output", Text),
    ("started_at", Time),
    ("finished_at", Time),
    ("duration_ms", Integer),
    ("input_tokens", Integer),
    ("output_tokens", Integer),
    ("cached_input_tokens", Integer),
    ("reasoning_tokens", Integer),
    ("cost_usd", Number),
    ("model_requests", Integer),
    ("tool_calls", Integer),
    ("cost_basis", Label),
    ("translated", Label),
    ("cache_write_tokens", Integer),
    ("variant", Label),
    ("scores", Numbers),
    ("reused_from", Label),
    ("replayed_from", Label),
];

const RUNS: &[(&str, Type)] = &[
    ("run_id", Label),
    ("command", Label),
    ("started_at", Time),
    ("head", Text),
    ("commit", Label),
    ("branch", Label),
    ("repository", Label),
    ("dirty", Flag),
    ("ci_url", Text),
    ("labels", Text),
];

const CHECKS: &[(&str, Type)] = &[
    ("run_id", Label),
    ("trial_id", Label),
    ("attempt", Integer),
    ("index", Integer),
    ("turn", Integer),
    ("ts", Time),
    ("check", Label),
    ("status", Label),
    ("required", Flag),
    ("expected", Text),
    ("actual", Text),
    ("duration_ms", Integer),
    ("scores", Numbers),
];

enum Cell<'a> {
    Text(Option<&'a str>),
    Integer(Option<i64>),
    Number(Option<f64>),
    Flag(Option<bool>),
    Numbers(&'a Scores),
}

fn text(text: &str) -> Cell<'_> {
    Cell::Text(Some(text))
}

fn count(count: impl Into<Option<u64>>) -> Cell<'static> {
    Cell::Integer(count.into().and_then(|count| count.try_into().ok()))
}

enum Column {
    Text(StringBuilder),
    Integer(Int64Builder),
    Number(Float64Builder),
    Flag(BooleanBuilder),
    Time(TimestampMicrosecondBuilder),
    Numbers(Box<MapBuilder<StringBuilder, Float64Builder>>),
}

impl Column {
    fn new(kind: Type) -> Self {
        match kind {
            Label | Text => Self::Text(StringBuilder::new()),
            Integer => Self::Integer(Int64Builder::new()),
            Number => Self::Number(Float64Builder::new()),
            Numbers => Self::Numbers(Box::new(MapBuilder::new(
                None,
                StringBuilder::new(),
                Float64Builder::new(),
            ))),
            Flag => Self::Flag(BooleanBuilder::new()),
            Time => Self::Time(TimestampMicrosecondBuilder::new().with_timezone("UTC")),
        }
    }

    fn push(&mut self, cell: &Cell<'_>) {
        match (self, cell) {
            (Self::Text(column), Cell::Text(value)) => column.append_option(*value),
            (Self::Integer(column), Cell::Integer(value)) => column.append_option(*value),
            (Self::Time(column), Cell::Integer(value)) => column.append_option(*value),
            (Self::Number(column), Cell::Number(value)) => column.append_option(*value),
            (Self::Flag(column), Cell::Flag(value)) => column.append_option(*value),
            (Self::Numbers(column), Cell::Numbers(scores)) => {
                for (name, value) in *scores {
                    column.keys().append_value(name);
                    column.values().append_value(*value);
                }
                column.append(true).expect("each key has its value");
            }
            _ => unreachable!("each row is written beside its schema"),
        }
    }

    fn take(&mut self) -> ArrayRef {
        match self {
            Self::Text(column) => {
                // The next batch is likely to be about as large, and growing would copy it.
                let room = |used: usize| used.min(BATCH_BYTES) * 9 / 8;
                let (rows, bytes) = (room(column.len()), room(column.values_slice().len()));
                let next = StringBuilder::with_capacity(rows, bytes);
                Arc::new(std::mem::replace(column, next).finish())
            }
            Self::Integer(column) => Arc::new(column.finish()),
            Self::Number(column) => Arc::new(column.finish()),
            Self::Numbers(column) => Arc::new(column.finish()),
            Self::Flag(column) => Arc::new(column.finish()),
            Self::Time(column) => Arc::new(column.finish()),
        }
    }
}

struct File {
    path: PathBuf,
    schema: SchemaRef,
    writer: ArrowWriter<NamedTempFile>,
    columns: Vec<Column>,
    pending_bytes: usize,
}

fn failed<E: std::error::Error + Send + Sync + 'static>(path: &Path) -> impl FnOnce(E) -> Error {
    move |error| Error::io(path)(std::io::Error::other(error))
}

impl File {
    fn create(path: PathBuf, declared: &[(&str, Type)]) -> Result<Self, Error> {
        let mut columns: Vec<Column> =
            declared.iter().map(|(_, kind)| Column::new(*kind)).collect();
        let fields = declared
            .iter()
            .zip(&mut columns)
            .map(|((name, _), column)| Field::new(*name, column.take().data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_data_page_size_limit(BATCH_BYTES);
        for (name, kind) in declared {
            properties = properties.set_column_dictionary_enabled((*name).into(), *kind == Label);
            // Rows are in the order of their runs, and of no other text.
            if matches!(kind, Label | Text) && *name != "run_id" {
                properties = properties
                    .set_column_statistics_enabled((*name).into(), EnabledStatistics::None);
            }
        }
        let writer = ArrowWriter::try_new(draft(&path)?, schema.clone(), Some(properties.build()))
            .map_err(failed(&path))?;
        Ok(Self { path, schema, writer, columns, pending_bytes: 0 })
    }

    fn push(&mut self, row: &[Cell<'_>]) -> Result<(), Error> {
        for (column, cell) in self.columns.iter_mut().zip(row) {
            column.push(cell);
            self.pending_bytes += if let Cell::Text(Some(text)) = cell { text.len() } else { 8 };
        }
        if self.pending_bytes >= BATCH_BYTES { self.write_batch() } else { Ok(()) }
    }

    fn write_batch(&mut self) -> Result<(), Error> {
        self.pending_bytes = 0;
        let batch = RecordBatch::try_new(
            self.schema.clone(),
            self.columns.iter_mut().map(Column::take).collect(),
        );
        self.writer.write(&batch.map_err(failed(&self.path))?).map_err(failed(&self.path))?;
        if self.writer.memory_size() >= ROW_GROUP_BYTES {
            self.writer.flush().map_err(failed(&self.path))?;
        }
        Ok(())
    }

    /// Ends the row group.
    fn flush(&mut self) -> Result<(), Error> {
        self.write_batch()?;
        self.writer.flush().map_err(failed(&self.path))
    }

    fn finish(mut self) -> Result<(), Error> {
        self.write_batch()?;
        publish(self.writer.into_inner().map_err(failed(&self.path))?, &self.path)
    }
}

pub(crate) struct Tables {
    events: File,
    checks: File,
    trials: File,
}

impl Tables {
    /// Starts the files in `out`, under temporary names.
    pub fn create(out: &Path) -> Result<Self, Error> {
        Ok(Self {
            events: File::create(out.join("events.parquet"), EVENTS)?,
            checks: File::create(out.join("checks.parquet"), CHECKS)?,
            trials: File::create(out.join("trials.parquet"), TRIALS)?,
        })
    }

    /// Takes the log's next event.
    pub fn add(
        &mut self,
        (run, blobs): (&str, &Blobs),
        attempt: Option<u32>,
        event: &Event<'_>,
    ) -> Result<(), Error> {
        let (attempt, time) = (attempt.map(u64::from), event.unix_micros());
        self.events.push(&[
            text(run),
            Cell::Text(event.trial()),
            count(attempt),
            count(event.seq),
            Cell::Integer(time),
            text(event.kind),
            text(event.source),
            text(event.data),
            Cell::Text(event.raw),
            Cell::Text(event.step()),
        ])?;
        if event.known_kind() != Some(Kind::CheckFinished) {
            return Ok(());
        }
        let Some(Payload::CheckFinished(check)) = event.payload(blobs)? else {
            return Ok(());
        };
        self.checks.push(&[
            text(run),
            Cell::Text(event.trial()),
            count(attempt),
            count(u64::from(check.index)),
            count(check.turn.map(u64::from)),
            Cell::Integer(time),
            text(&check.check),
            text(check.status.as_str()),
            Cell::Flag(Some(check.required)),
            text(&check.expected),
            text(&check.actual),
            count(check.duration_ms),
            Cell::Numbers(&check.scores),
        ])
    }

    /// Takes a run's trials, once it has verified.
    pub fn add_trials(&mut self, run: &Run) -> Result<(), Error> {
        for trial in run.trials.each() {
            let StoredTrial { id, start, end, started_micros, finished_micros, .. } = &*trial;
            self.trials.push(&[
                text(&run.id),
                text(id),
                text(&start.suite),
                text(&start.case),
                text(&start.harness),
                text(&start.runtime),
                Cell::Text(end.runtime_version.as_deref()),
                Cell::Text(trial.model()),
                text(&start.model),
                count(u64::from(start.repeat)),
                count(u64::from(end.attempt)),
                text(end.status.as_str()),
                Cell::Text(end.reason.as_deref()),
                text(&end.output),
                Cell::Integer(*started_micros),
                Cell::Integer(*finished_micros),
                count(end.duration_ms),
                count(end.usage.input_tokens),
                count(end.usage.output_tokens),
                count(end.usage.cached_input_tokens),
                count(end.usage.reasoning_tokens),
                Cell::Number(end.usage.cost_usd),
                count(end.model_requests),
                count(end.tool_calls),
                text(CostBasis::of(run).as_str()),
                Cell::Text(end.translated.as_deref()),
                count(end.usage.input_tokens.map(|_| end.usage.cache_write_tokens)),
                Cell::Text(start.variant.as_deref()),
                Cell::Numbers(&end.scores),
                Cell::Text(start.reused_from.as_deref()),
                Cell::Text(start.replayed_from.as_deref()),
            ])?;
        }
        Ok(())
    }

    /// Adds the trials of the only run, and gives the files their names. The other tables give up
    /// their buffers first.
    pub fn finish_with(mut self, run: &Run) -> Result<(), Error> {
        self.events.flush()?;
        self.checks.flush()?;
        self.add_trials(run)?;
        self.finish()
    }

    /// Gives the files their names.
    pub fn finish(self) -> Result<(), Error> {
        [self.events, self.checks, self.trials].into_iter().try_for_each(File::finish)
    }
}

/// `runs.parquet`, which a data set of several runs has beside the other three.
pub(crate) struct RunTable(File);

impl RunTable {
    pub fn create(out: &Path) -> Result<Self, Error> {
        File::create(out.join("runs.parquet"), RUNS).map(Self)
    }

    pub fn add(&mut self, run: &Run) -> Result<(), Error> {
        let from = run.provenance.clone().unwrap_or_default();
        self.0.push(&[
            text(&run.id),
            text(&run.command),
            Cell::Integer(Some(run.started_micros)),
            text(&run.scan.head.to_string()),
            Cell::Text(from.commit.as_deref()),
            Cell::Text(from.branch.as_deref()),
            Cell::Text(from.repository.as_deref()),
            Cell::Flag(from.dirty),
            Cell::Text(from.ci.as_ref().and_then(|job| job.url.as_deref())),
            text(&serde_json::json!(run.manifest.labels).to_string()),
        ])
    }

    pub fn finish(self) -> Result<(), Error> {
        self.0.finish()
    }
}
