//! Values that a spec may write in more than one form. Each has its own visitor, since serde's
//! untagged enums lose the line and the cause of an error.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher, GlobSet, GlobSetBuilder};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::document::Document;
use crate::template::Vars;

/// Text, or a fuller form: a list or a mapping.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum TextOr<T> {
    Text(String),
    Full(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrVisitor(PhantomData))
    }
}

impl<T> TextOr<T> {
    /// Turns the short form into the full one, in place.
    pub(crate) fn expand(&mut self, from_text: impl FnOnce(String) -> T) -> &mut T {
        if let Self::Text(text) = self {
            *self = Self::Full(from_text(std::mem::take(text)));
        }
        let Self::Full(full) = self else { unreachable!("it was just expanded") };
        full
    }

    /// The full form of a check's argument, which loading has expanded.
    pub fn full(&self) -> &T {
        let Self::Full(full) = self else { unreachable!("loading expands every short form") };
        full
    }
}

struct TextOrVisitor<T>(PhantomData<T>);

macro_rules! as_text {
    ($($method:ident($type:ty)),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok(TextOr::Text(value.to_string()))
        })+
    };
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for TextOrVisitor<T> {
    type Value = TextOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    as_text!(visit_str(&str), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(list)).map(TextOr::Full)
    }

    fn visit_map<A: MapAccess<'de>>(self, mapping: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(mapping)).map(TextOr::Full)
    }
}

/// A string for `sh -c`, or an argument list.
pub type Command = TextOr<Vec<String>>;

impl Command {
    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Text(script) => vec!["sh".into(), "-c".into(), script.clone()],
            Self::Full(items) => items.clone(),
        }
    }

    /// Anchors paths before filling, so that a filled-in value is never taken for one.
    pub(crate) fn prepare(
        &mut self,
        document: &Document,
        vars: Option<&Vars<'_>>,
    ) -> Result<(), String> {
        match self {
            Self::Text(script) if !script.trim().is_empty() => {
                vars.map_or(Ok(()), |vars| vars.fill_shell(script))
            }
            Self::Full(items) if !items.is_empty() => {
                document.anchor_items(items);
                vars.map_or(Ok(()), |vars| items.iter_mut().try_for_each(|item| vars.fill(item)))
            }
            _ => Err("the command is empty".into()),
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(script) => f.write_str(script),
            Self::Full(items) => f.write_str(&items.join(" ")),
        }
    }
}

/// A list, whose brackets may be left off around a single item.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct List<T>(pub Vec<T>);

impl<T> List<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list, or one item")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(List::default())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        T::deserialize(text.into_deserializer()).map(|item| List(vec![item]))
    }

    fn visit_map<A: MapAccess<'de>>(self, mapping: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(mapping)).map(|item| List(vec![item]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(List)
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("List_of_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()]})
    }
}

/// A length of time: `90s`, `5m`, `1h 30m`, or a number of seconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);
        let duration = match text.parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(&text).ok(),
        };
        match duration {
            Some(duration) if !duration.is_zero() && duration <= LONGEST => Ok(Self(duration)),
            _ => Err(format!(
                "`{text}` is not a time above zero and up to 7 days, such as 30s or 5m"
            )),
        }
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"description": "Such as 30s or 5m, or a number of seconds.", "type": ["string", "number"]})
    }
}

/// A glob over text, in which `*` also crosses `/`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Pattern(GlobMatcher);

impl Pattern {
    /// Text equal to the pattern also matches, so that an id with `[` in it can be named.
    pub fn matches(&self, text: &str) -> bool {
        self.as_str() == text || self.0.is_match(text)
    }

    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }
}

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(GlobBuilder::new(&text).build()?.compile_matcher()))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.as_str().to_owned()
    }
}

/// Globs over workspace paths, read as in `.gitignore`: a name without `/` matches at any depth,
/// and a directory stands for all that is in it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
#[schemars(inline)]
pub struct PathSet {
    written: Vec<String>,
    globs: GlobSet,
}

impl PathSet {
    pub fn matches(&self, path: &str) -> bool {
        self.globs.is_match(path)
    }

    pub(crate) fn fill(&mut self, vars: Option<&Vars<'_>>) -> Result<(), String> {
        let Some(vars) = vars else { return Ok(()) };
        let mut globs = std::mem::take(&mut self.written);
        globs.iter_mut().try_for_each(|glob| vars.fill(glob))?;
        globs.try_into().map(|filled| *self = filled)
    }

    pub fn written(&self) -> &[String] {
        &self.written
    }
}

impl TryFrom<Vec<String>> for PathSet {
    type Error = String;

    fn try_from(written: Vec<String>) -> Result<Self, String> {
        let mut globs = GlobSetBuilder::new();
        for glob in &written {
            if glob.is_empty() || glob.starts_with('!') || glob.split('/').any(|part| part == "..")
            {
                return Err(format!("`{glob}` is not a glob of paths inside the workspace"));
            }
            let name = glob.trim_end_matches('/');
            let root = match name.contains('/') {
                true => name.trim_start_matches("./").trim_start_matches('/').to_owned(),
                false => format!("**/{name}"),
            };
            for form in [format!("{root}/**"), root] {
                let built = GlobBuilder::new(&form).literal_separator(true).build();
                globs.add(built.map_err(|error| format!("bad glob `{glob}`: {}", error.kind()))?);
            }
        }
        Ok(Self { globs: globs.build().map_err(|error| error.to_string())?, written })
    }
}

impl From<PathSet> for Vec<String> {
    fn from(set: PathSet) -> Self {
        set.written
    }
}

/// Declares an enum read from any of several spellings, in any letter case, with `-` or `_`.
/// The first spelling is the one that is written back.
macro_rules! spellings {
    ($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal $(| $alias:literal)*,)+
    }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[serde(try_from = "String", into = "&str")]
        $(#[$meta])*
        pub enum $name {
            $($(#[$variant_meta])* $variant,)+
        }

        impl $name {
            const SPELLINGS: &[(&str, Self)] =
                &[$(($word, Self::$variant), $(($alias, Self::$variant),)*)+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl From<$name> for &str {
            fn from(value: $name) -> Self {
                value.as_str()
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                $crate::forms::respell(&text, Self::SPELLINGS)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                let words: Vec<&str> = Self::SPELLINGS.iter().map(|(word, _)| *word).collect();
                schemars::json_schema!({"enum": words})
            }
        }
    };
}
pub(crate) use spellings;

pub(crate) fn respell<T: Copy>(text: &str, spellings: &[(&str, T)]) -> Result<T, String> {
    let plain = |word: &str| word.trim().to_lowercase().replace('-', "_");
    let found = spellings.iter().find(|(word, _)| plain(word) == plain(text));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let hint = crate::nearest_hint(text, spellings.iter().map(|(word, _)| *word));
        format!("`{text}` is not known here; {hint}")
    })
}

/// The format version of a spec file.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value")]
#[schemars(inline)]
pub struct Version(u32);

impl TryFrom<serde_json::Value> for Version {
    type Error = String;

    fn try_from(version: serde_json::Value) -> Result<Self, String> {
        match version == 1 || version == 1.0 || version == "1" {
            true => Ok(Self(1)),
            false => Err(format!("this release reads version 1, not version {version}")),
        }
    }
}
