//! The harness's `runtime.config.deepseek_harness` keys.

use std::collections::BTreeMap;
use std::time::Duration;

use proofmark_spec::{Harness, Model};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const SECTION: &str = "deepseek_harness";
pub(crate) const FIELD: &str = "runtime.config.deepseek_harness";
pub(crate) const PROMPT_TIMEOUT: Duration = Duration::from_secs(600);
const OWN_PROVIDER: &str = "deepseek-official";
const DEFAULT_MODEL: &str = "deepseek-v4-flash";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// `sdk` by default, or `acp`.
    pub profile: Option<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub max_tokens: Option<u64>,
    /// A patch file, which is what current releases take in place of a Cordis composition.
    pub cordis: Option<String>,
    pub session_root: Option<String>,
    pub runtime_bin: Option<String>,
    pub env: BTreeMap<String, Value>,
    pub base_url: Option<String>,
    /// Held by the gateway, like any provider's key.
    #[serde(skip_serializing)]
    pub api_key: Option<String>,
    /// In seconds, as are the next two.
    pub request_timeout: Option<f64>,
    pub prompt_timeout: Option<f64>,
    pub shutdown_timeout: Option<f64>,
    /// When false, the run's model is passed over for this section's own.
    pub use_superqode_route: Option<bool>,
}

impl Settings {
    pub fn of(harness: &Harness) -> Result<Self, String> {
        let settings = harness
            .runtime_section(SECTION)
            .map_or(Ok(Self::default()), Self::deserialize)
            .map_err(|error| error.to_string())?;
        match settings.profile.as_deref() {
            None | Some("sdk" | "acp") => Ok(settings),
            Some(other) => Err(format!("the profile is `sdk` or `acp`, not `{other}`")),
        }
    }

    /// The model that runs. A script stays a script unless an address is given, so that naming a
    /// model never starts spending by itself.
    pub fn model(&self, of_run: &Model) -> Model {
        let own_route = self.base_url.is_some()
            || (self.use_superqode_route == Some(false) && !matches!(of_run, Model::Scripted(_)));
        let inherited = of_run.name().filter(|_| self.use_superqode_route != Some(false));
        match (&self.model, own_route) {
            (name, true) => {
                let name = name.as_deref().or(inherited).unwrap_or(DEFAULT_MODEL);
                Model::parse(
                    &format!("{}/{name}", self.provider.as_deref().unwrap_or(OWN_PROVIDER)),
                    None,
                )
            }
            (Some(name), false) => of_run.renamed(name),
            (None, false) => of_run.clone(),
        }
    }
}
