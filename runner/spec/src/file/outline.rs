//! Where each value of a YAML file stands, so that a later check can point at its line.

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

#[derive(Debug, Default)]
pub(crate) enum Outline {
    #[default]
    Scalar,
    List(Vec<Node>),
    Mapping(Vec<(String, Node)>),
}

#[derive(Debug)]
pub(crate) struct Node {
    position: (usize, usize),
    outline: Outline,
}

impl Node {
    fn new<T>(at: &Spanned<T>, outline: Outline) -> Self {
        let position = (at.referenced.line() as usize, at.referenced.column() as usize);
        Self { position, outline }
    }
}

impl Outline {
    /// The line and column of a dotted path such as `cases.2.id`, or of as much of it as exists.
    pub fn position(&self, path: &str) -> (usize, usize) {
        let (mut outline, mut position) = (self, (1, 1));
        for segment in path.split('.') {
            let Some(node) = outline.child(segment) else { break };
            (outline, position) = (&node.outline, node.position);
        }
        position
    }

    pub fn keys(&self) -> Vec<&str> {
        match self {
            Self::Mapping(entries) => entries.iter().map(|(key, _)| key.as_str()).collect(),
            _ => Vec::new(),
        }
    }

    fn child(&self, segment: &str) -> Option<&Node> {
        match self {
            Self::Scalar => None,
            Self::List(items) => items.get(segment.parse::<usize>().ok()?),
            Self::Mapping(entries) => {
                entries.iter().find(|(key, _)| key == segment).map(|(_, node)| node)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OutlineVisitor)
    }
}

struct OutlineVisitor;

macro_rules! scalars {
    ($($method:ident($type:ty)),+) => {
        $(fn $method<E>(self, _: $type) -> Result<Outline, E> {
            Ok(Outline::Scalar)
        })+
    };
}

impl<'de> Visitor<'de> for OutlineVisitor {
    type Value = Outline;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
    scalars!(visit_i128(i128), visit_u128(u128));

    fn visit_unit<E>(self) -> Result<Outline, E> {
        Ok(Outline::Scalar)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Outline, A::Error> {
        let mut items = Vec::new();
        while let Some(mut item) = list.next_element::<Spanned<Outline>>()? {
            let outline = std::mem::take(&mut item.value);
            items.push(Node::new(&item, outline));
        }
        Ok(Outline::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<Outline, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, outline)) = mapping.next_entry::<Spanned<String>, Outline>()? {
            let node = Node::new(&key, outline);
            entries.push((key.value, node));
        }
        Ok(Outline::Mapping(entries))
    }
}
