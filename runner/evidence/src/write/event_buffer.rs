//! A trial's own copy of its events, for the checks that read them. It is never stored, so it is
//! not redacted, and no field of it is put in a blob.

use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};

use serde::Serialize;
use tempfile::SpooledTempFile;

use crate::format::event::json;
use crate::format::kinds::{Kind, Payload};
use crate::format::vocabulary::Source;

const IN_MEMORY_BYTES: usize = 1 << 20;

/// A trial's events, unredacted. After a failure to write, nothing can be read, so that no check
/// judges half a trial.
pub(crate) struct EventBuffer(Result<SpooledTempFile, String>);

#[derive(Serialize)]
struct Line<'a> {
    kind: Kind,
    source: Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<&'a str>,
    data: &'a Payload,
}

impl EventBuffer {
    /// An empty buffer, which moves to a temporary file once it is large.
    pub fn new() -> Self {
        Self(Ok(SpooledTempFile::new(IN_MEMORY_BYTES)))
    }

    /// Appends an event.
    pub fn add(&mut self, source: Source, step: Option<&str>, data: &Payload) {
        let Ok(file) = &mut self.0 else { return };
        let mut line = serde_json::to_vec(&Line { kind: data.kind(), source, step, data })
            .expect("payloads serialize");
        line.push(b'\n');
        if let Err(error) = file.write_all(&line) {
            self.0 = Err(error.to_string());
        }
    }

    /// Writes the events as JSON Lines.
    pub fn copy_to(&mut self, target: &mut impl Write) -> io::Result<()> {
        self.read(|lines| io::copy(lines, target).map(drop))
    }

    /// The payloads of these kinds, in order.
    pub fn payloads(&mut self, kinds: &[Kind]) -> io::Result<Vec<Payload>> {
        let openings: Vec<String> =
            kinds.iter().map(|kind| format!("{{\"kind\":\"{kind}\"")).collect();
        self.read(|lines| {
            let mut payloads = Vec::new();
            for line in lines.lines() {
                let line = line?;
                if let Some(place) = openings.iter().position(|opening| line.starts_with(opening)) {
                    let data = json::parse(&line)?["data"].take();
                    payloads.push(Payload::read(kinds[place], data)?);
                }
            }
            Ok(payloads)
        })
    }

    fn read<T>(&mut self, visit: impl FnOnce(&mut dyn BufRead) -> io::Result<T>) -> io::Result<T> {
        let file = self.0.as_mut().map_err(|cause| io::Error::other(cause.clone()))?;
        file.rewind()?;
        let visited = visit(&mut BufReader::new(&mut *file));
        file.seek(SeekFrom::End(0)).and(visited)
    }
}
