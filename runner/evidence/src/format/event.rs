//! One stored line, parsed no further than its reader needs.

pub(crate) mod json;

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::blob::{BlobRef, Blobs, TEXT_FIELDS, looks_like_reference};
use super::kinds::{Kind, Payload};
use crate::error::Error;

/// One line of a log, borrowed from its text. `prev` is the SHA-256 of the line before.
#[derive(Debug, PartialEq, Deserialize)]
pub struct Event<'a> {
    pub seq: u64,
    pub prev: &'a str,
    pub ts: &'a str,
    /// Text, so that a kind added by a later release is carried along, not refused.
    pub kind: &'a str,
    pub source: &'a str,
    #[serde(borrow, default)]
    pub(crate) trial: Option<Name<'a>>,
    #[serde(borrow, default)]
    pub(crate) step: Option<Name<'a>>,
    /// JSON text, as is `raw`.
    #[serde(deserialize_with = "json_text")]
    pub data: &'a str,
    #[serde(default, deserialize_with = "json_text_unless_null")]
    pub raw: Option<&'a str>,
}

/// Serde borrows a `Cow` only where it is a field's whole type.
#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

fn json_text<'de, D: Deserializer<'de>>(value: D) -> Result<&'de str, D::Error> {
    <&RawValue>::deserialize(value).map(RawValue::get)
}

fn json_text_unless_null<'de, D: Deserializer<'de>>(
    value: D,
) -> Result<Option<&'de str>, D::Error> {
    json_text(value).map(|json| Some(json).filter(|json| *json != "null"))
}

impl Event<'_> {
    /// The id of the trial that it belongs to.
    pub fn trial(&self) -> Option<&str> {
        self.trial.as_ref().map(|trial| &*trial.0)
    }

    /// The id of the workflow step that it belongs to.
    pub fn step(&self) -> Option<&str> {
        self.step.as_ref().map(|step| &*step.0)
    }

    /// Its kind, unless a later release added that.
    pub fn known_kind(&self) -> Option<Kind> {
        Kind::from_word(self.kind)
    }

    /// Its time, in microseconds since 1970.
    pub fn unix_micros(&self) -> Option<i64> {
        chrono::DateTime::parse_from_rfc3339(self.ts).ok().map(|time| time.timestamp_micros())
    }

    /// The fields of `data` that `T` declares, as they stand in the line.
    pub fn peek<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(self.data).map_err(|error| format!("bad {}: {error}", self.kind))
    }

    /// `data`, with each field that went to a blob put back.
    pub fn inflated_data(&self, blobs: &Blobs) -> Result<Value, Error> {
        let damaged = |error: serde_json::Error| self.unreadable(blobs, error);
        let Value::Object(mut fields) = json::parse(self.data).map_err(damaged)? else {
            return Err(self.unreadable(blobs, "its data is not an object"));
        };
        for (name, value) in fields.iter_mut().filter(|(_, value)| value.get("blob").is_some()) {
            let reference = BlobRef::deserialize(&*value).map_err(damaged)?;
            let bytes = blobs.read(reference)?;
            let text = String::from_utf8_lossy(&bytes);
            *value = match TEXT_FIELDS.contains(&name.as_str()) {
                true => text.into(),
                false => json::parse(&text).map_err(damaged)?,
            };
        }
        Ok(fields.into())
    }

    /// The runtime's frame, as JSON or else as text.
    pub fn inflated_raw(&self, blobs: &Blobs) -> Result<Option<Value>, Error> {
        let Some(raw) = self.raw else { return Ok(None) };
        let stored =
            serde_json::from_str(raw).ok().map(|reference| blobs.read(reference)).transpose()?;
        let bytes = stored.as_deref().unwrap_or(raw.as_bytes());
        let text = String::from_utf8_lossy(bytes);
        Ok(Some(json::parse(&text).unwrap_or_else(|_| text.into())))
    }

    /// The typed payload; `None` for a kind that this release does not know.
    pub fn payload(&self, blobs: &Blobs) -> Result<Option<Payload>, Error> {
        let Some(kind) = self.known_kind() else { return Ok(None) };
        // Most events name no blob and are shallow, and so can be read straight from the line.
        if !looks_like_reference(self.data.as_bytes())
            && let Ok(payload) =
                Payload::read(kind, &mut serde_json::Deserializer::from_str(self.data))
        {
            return Ok(Some(payload));
        }
        let read = Payload::read(kind, self.inflated_data(blobs)?);
        read.map(Some).map_err(|error| self.unreadable(blobs, error))
    }

    fn unreadable(&self, blobs: &Blobs, cause: impl std::fmt::Display) -> Error {
        Error::BadLine {
            path: blobs.0.with_file_name("events.jsonl"),
            line: self.seq + 1,
            problem: format!("event {}: {cause}", self.seq),
        }
    }
}
