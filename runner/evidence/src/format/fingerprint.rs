//! Digests of all that can change a trial, by part.
//!
//! A [`Fingerprint`] has two halves: [`Execution`], which is what the agent met, and [`Grading`],
//! which is what judged it. Comparing two says whether one trial's result can stand for another's.

use serde::{Deserialize, Serialize};

use super::blob::{Digest, HexOf, hex_into};
use crate::words;

/// What went into one attempt at a trial.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub execution: Execution,
    pub grading: Grading,
    /// The parts that rest on something which could not be read, such as a remote server. Their
    /// digests cover the rest, so two that differ still show a change, and two that agree prove nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown: Vec<Part>,
}

/// What the agent met.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Execution {
    /// The turns, their images, the answers to questions, and `setup`.
    pub case: PartDigest,
    /// The files before `setup`; absent where there are none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<PartDigest>,
    /// The digests of the images that its containers start from; absent where it has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<PartDigest>,
    /// The harness, with its skills, instruction files and MCP servers' scripts.
    pub harness: PartDigest,
    /// The runtime's program and configuration, and Proofmark's version.
    pub runtime: PartDigest,
    /// The model's name and address, or its script.
    pub model: PartDigest,
    /// The sandbox, variables, mounts, timeout, budget, approvals, and the names of secrets.
    pub settings: PartDigest,
}

/// What judged the agent. A part that the case has nothing of is absent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grading {
    /// The checks of the case and of the harness, as they are written.
    pub checks: PartDigest,
    /// The hidden files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden: Option<PartDigest>,
    /// The scripts that checks run from outside the workspace, a task's tests, and the judges.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graders: Option<PartDigest>,
}

words! {
    /// One part of a fingerprint.
    pub enum Part {
        Case = "case",
        Workspace = "workspace",
        Image = "image",
        Harness = "harness",
        Runtime = "runtime",
        Model = "model",
        Settings = "settings",
        Checks = "checks",
        Hidden = "hidden",
        Graders = "graders",
    }
}

impl Part {
    /// Whether it belongs to [`Grading`], and not to [`Execution`].
    pub fn is_grading(self) -> bool {
        matches!(self, Self::Checks | Self::Hidden | Self::Graders)
    }
}

/// What a stored trial is worth to one that is about to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    /// Nothing has changed, so its result stands.
    Reusable,
    /// Only the grading has changed, so what its agent did can be judged again.
    Regradable,
    /// The agent may have met something else.
    Different,
}

impl Fingerprint {
    /// One digest of all its parts.
    pub fn digest(&self) -> Digest {
        Digest::of(&serde_json::to_vec(self).expect("digests are JSON"))
    }

    /// The parts whose digests differ.
    pub fn changes(&self, other: &Self) -> Vec<Part> {
        let pairs = self.parts().into_iter().zip(other.parts());
        pairs.filter(|(own, other)| own != other).map(|((part, _), _)| part).collect()
    }

    /// Compares two trials. A part that either could not know counts as changed.
    pub fn likeness(&self, other: &Self) -> Likeness {
        let doubtful = [&self.changes(other)[..], &self.unknown, &other.unknown].concat();
        if doubtful.is_empty() {
            Likeness::Reusable
        } else if doubtful.iter().all(|part| part.is_grading()) {
            Likeness::Regradable
        } else {
            Likeness::Different
        }
    }

    /// This execution under other graders, as a regrade records it. `unknown` is the new half's.
    pub fn regraded(&self, grading: Grading, unknown: &[Part]) -> Self {
        let kept = self.unknown.iter().filter(|part| !part.is_grading());
        Self { execution: self.execution, grading, unknown: kept.chain(unknown).copied().collect() }
    }

    fn parts(&self) -> [(Part, Option<PartDigest>); 10] {
        let Execution { case, workspace, image, harness, runtime, model, settings } =
            self.execution;
        let Grading { checks, hidden, graders } = self.grading;
        [
            (Part::Case, Some(case)),
            (Part::Workspace, workspace),
            (Part::Image, image),
            (Part::Harness, Some(harness)),
            (Part::Runtime, Some(runtime)),
            (Part::Model, Some(model)),
            (Part::Settings, Some(settings)),
            (Part::Checks, Some(checks)),
            (Part::Hidden, hidden),
            (Part::Graders, graders),
        ]
    }
}

/// The first 128 bits of a SHA-256, as hex. Every trial stores up to ten, so they are kept short.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PartDigest([u8; 16]);

impl PartDigest {
    /// The digest of these bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self(*Digest::of(bytes).bytes().first_chunk().expect("a SHA-256 has 32 bytes"))
    }
}

impl Serialize for PartDigest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(hex_into(&self.0, &mut [0; 32]))
    }
}

impl<'de> Deserialize<'de> for PartDigest {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(HexOf).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fingerprint(changed: &str, unknown: &[&str]) -> Fingerprint {
        let half = |parts: &[&str]| -> serde_json::Map<_, _> {
            let digest = |part| json!(PartDigest::of(&[u8::from(part == changed)]));
            parts.iter().map(|part| (part.to_string(), digest(*part))).collect()
        };
        let stored =
            json!({"execution": half(&EXECUTION), "grading": half(&GRADING), "unknown": unknown});
        serde_json::from_value(stored).unwrap()
    }

    const EXECUTION: [&str; 7] =
        ["case", "workspace", "image", "harness", "runtime", "model", "settings"];
    const GRADING: [&str; 3] = ["checks", "hidden", "graders"];

    #[test]
    fn a_changed_or_unknown_part_spoils_its_half() {
        let plain = fingerprint("", &[]);
        assert_eq!(plain.likeness(&plain), Likeness::Reusable);
        for (parts, expected) in
            [(&EXECUTION[..], Likeness::Different), (&GRADING, Likeness::Regradable)]
        {
            for part in parts {
                let (changed, unknown) = (fingerprint(part, &[]), fingerprint("", &[part]));
                assert_eq!(json!(plain.changes(&changed)), json!([part]));
                assert_eq!(plain.likeness(&changed), expected, "{part}");
                assert_eq!(plain.likeness(&unknown), expected, "{part}");
                assert_eq!(unknown.likeness(&plain), expected, "{part}");
            }
        }
    }

    #[test]
    fn a_regrade_replaces_only_the_grading_half() {
        let (old, new) =
            (fingerprint("model", &["runtime", "graders"]), fingerprint("checks", &[]));
        let regraded = old.regraded(new.grading, &[Part::Hidden]);
        assert_eq!(regraded.changes(&old), [Part::Checks]);
        assert_eq!(regraded.unknown, [Part::Runtime, Part::Hidden]);
    }
}
