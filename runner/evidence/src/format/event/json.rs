//! Parses stored JSON of any depth.
//!
//! `serde_json` refuses to nest more than 127 levels. An agent's value may be just within that, and
//! a line puts it some levels further down. So the outer levels are taken apart here, one by one.

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// How many levels are taken apart. It bounds the stack that a parsed value needs.
const OUTER_LEVELS: u32 = 128;

/// The value of some JSON. A part that nests past about 250 levels stays JSON text, in a string.
pub(crate) fn parse(json: &str) -> serde_json::Result<Value> {
    parse_within(json, OUTER_LEVELS)
}

fn parse_within(json: &str, levels: u32) -> serde_json::Result<Value> {
    let refusal = match serde_json::from_str(json) {
        Ok(value) => return Ok(value),
        Err(refusal) => refusal,
    };
    let inner = |part: &RawValue| parse_within(part.get(), levels - 1);
    match json.trim_start().as_bytes().first() {
        Some(b'[' | b'{') if levels == 0 => Ok(json.into()),
        Some(b'[') => {
            serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(inner).collect()
        }
        Some(b'{') => {
            let Fields(fields) = serde_json::from_str(json)?;
            fields.into_iter().map(|(name, part)| Ok((name, inner(part)?))).collect()
        }
        _ => Err(refusal),
    }
}

/// An object's fields in their order, with the values unparsed.
struct Fields<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(object: D) -> Result<Self, D::Error> {
        object.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(field) = object.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    fn nested(depth: usize) -> String {
        format!(r#"{{"z":1,"a":{}0{}}}"#, "[".repeat(depth), "]".repeat(depth))
    }

    #[test]
    fn a_deep_value_is_read_exactly_and_a_bottomless_one_loses_no_text() {
        for depth in [1, 126, 127, 128, 250] {
            assert_eq!(parse(&nested(depth)).unwrap().to_string(), nested(depth));
        }
        let kept = parse(&nested(20_000)).unwrap().to_string();
        assert_eq!(kept.replace('"', ""), nested(20_000).replace('"', ""));
    }

    #[test]
    fn what_is_not_json_is_still_refused() {
        for text in ["", "{", "[1,]", &nested(200).replace('0', "zero"), r#"["\ud800"]"#] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
