//! The names that a spec may use, which the program that loads it has [`Offered`].

use crate::problem::nearest_hint;

/// What a spec may name.
#[derive(Debug, Clone, Default)]
pub struct Offered {
    /// Each name or alias, and the backend that it means.
    pub runtimes: Vec<(String, String)>,
    /// Each `tool`, `check` and `step` that a program has registered, and its name.
    pub registered: Vec<(&'static str, String)>,
}

impl Offered {
    pub(crate) fn require(&self, kind: &str, name: &str) -> Result<(), String> {
        let names: Vec<&str> = self
            .registered
            .iter()
            .filter(|(own, _)| *own == kind)
            .map(|(_, name)| &**name)
            .collect();
        match names[..] {
            _ if names.contains(&name) => Ok(()),
            [] => Err(format!(
                "the {kind} `{name}` is not registered; only a program that embeds Proofmark can supply one"
            )),
            _ => {
                Err(format!("the {kind} `{name}` is not registered; {}", nearest_hint(name, names)))
            }
        }
    }

    /// The backend that a runtime's name or alias means. The error suggests the nearest name.
    pub fn backend(&self, name: &str) -> Result<&str, String> {
        let found = self.runtimes.iter().find(|(known, _)| known == name);
        found.map(|(_, backend)| backend.as_str()).ok_or_else(|| {
            let hint = nearest_hint(name, self.runtimes.iter().map(|(known, _)| known.as_str()));
            format!("unknown runtime `{name}`; {hint}")
        })
    }
}
