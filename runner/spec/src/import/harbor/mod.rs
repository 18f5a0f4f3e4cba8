//! Harbor task directories. Each gives a case, and a [`HarborTask`] with the rest of what it needs.

mod dockerfile;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use proofmark_evidence::sha256_hex;
use serde::{Deserialize, Serialize};

use crate::file::case::CaseFile;
use crate::file::document::Source;
use crate::file::values::{Span, Step};
use crate::file::yaml::pasted_character;
use crate::problem::Problem;

pub(crate) const TASK_FILE: &str = "task.toml";
const VERIFIER_SECONDS: f64 = 600.0;
/// The sandbox has its own use for these.
const TAKEN: [&str; 13] = [
    "bin", "dev", "etc", "lib", "lib64", "logs", "proc", "run", "sbin", "solution", "tests", "tmp",
    "usr",
];

/// What a case needs of its task, beyond the prompt.
#[derive(Debug, Clone, Default, Serialize)]
pub struct HarborTask {
    /// The task's own directory, by its real path.
    pub directory: PathBuf,
    /// Where the task expects its workspace.
    pub workdir: PathBuf,
    /// Each file or directory that its Dockerfile copies, and its place in the workspace.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// The plain base image for which this machine's own system stands in.
    pub image: Option<String>,
    /// Values may be `${NAME}` or `${NAME:-default}`, as in the next.
    pub env: BTreeMap<String, String>,
    /// Added to the verifier's environment.
    pub verifier_env: BTreeMap<String, String>,
    /// How long the verifier may take.
    pub verifier_timeout: Duration,
    /// Whether the agent may use the network.
    pub agent_network: bool,
    /// Whether the verifier may.
    pub verifier_network: bool,
    /// Why it cannot run without a container.
    pub refusal: Option<String>,
}

/// Harbor's own validator owns this format, so keys that mean nothing here are passed over.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TaskFile {
    agent: Section,
    verifier: Section,
    environment: Section,
    metadata: toml::Table,
    steps: Vec<toml::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Section {
    timeout_sec: Option<toml::Value>,
    env: BTreeMap<String, String>,
    workdir: Option<PathBuf>,
    docker_image: Option<String>,
    network_mode: Option<String>,
    allow_internet: Option<bool>,
    #[serde(flatten)]
    rest: toml::Table,
}

/// One case for the task at `root`, or for each task directly inside it. `written` holds what the
/// suite adds to them.
pub(crate) fn cases(
    root: &Path,
    written: &CaseFile,
    sources: &mut Vec<Source>,
) -> Result<Vec<(CaseFile, HarborTask)>, Problem> {
    let mut directories = vec![root.to_owned()];
    if !root.join(TASK_FILE).is_file() {
        let entries = fs::read_dir(root).map_err(|error| Problem::in_file(root, error))?;
        directories = entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.join(TASK_FILE).is_file())
            .collect();
        directories.sort();
    }
    if directories.is_empty() {
        return Err(Problem::in_file(
            root,
            format!("has no {TASK_FILE}, nor has any directory in it"),
        ));
    }
    directories.iter().map(|directory| case(directory, written.clone(), sources)).collect()
}

fn read(path: &Path, sources: &mut Vec<Source>) -> Result<String, Problem> {
    let bytes = fs::read(path)
        .map_err(|error| Problem::in_file(path, format!("cannot be read: {error}")))?;
    sources.push((path.to_owned(), sha256_hex(&bytes)));
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn case(
    directory: &Path,
    mut case: CaseFile,
    sources: &mut Vec<Source>,
) -> Result<(CaseFile, HarborTask), Problem> {
    let path = directory.join(TASK_FILE);
    let text = read(&path, sources)?;
    let file: TaskFile = toml::from_str(&text).map_err(|error| {
        let line = error.span().map_or(0, |span| text[..span.start].matches('\n').count() + 1);
        pasted_character(&path, &text, line)
            .unwrap_or_else(|| Problem::on_line(&path, line, error.message()))
    })?;
    let span = |seconds: &toml::Value| {
        Span::try_from(seconds.as_str().map_or_else(|| seconds.to_string(), str::to_owned))
            .map_err(|cause| Problem::in_file(&path, cause))
    };
    let mut task = HarborTask {
        directory: directory.canonicalize().map_err(|error| Problem::in_file(directory, error))?,
        verifier_timeout: span(
            file.verifier.timeout_sec.as_ref().unwrap_or(&VERIFIER_SECONDS.into()),
        )?
        .0,
        ..HarborTask::default()
    };
    let recipe = directory.join("environment/Dockerfile");
    let recipe = recipe.is_file().then(|| read(&recipe, sources)).transpose()?;
    task.refusal = task.read_environment(&file, recipe.as_deref()).err();
    if file.steps.is_empty() {
        read(&directory.join("tests/test.sh"), sources)?;
        case.prompt = Some(read(&directory.join("instruction.md"), sources)?);
    } else {
        case.prompt = Some("(several steps)".into());
    }
    if case.id.is_empty() {
        case.id = task.directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
    }
    let tags = file.metadata.get("tags").and_then(toml::Value::as_array).into_iter().flatten();
    case.tags.0.extend(tags.filter_map(toml::Value::as_str).map(str::to_owned));
    case.timeout = case.timeout.or(file.agent.timeout_sec.as_ref().map(span).transpose()?);
    if case.script.is_empty() && directory.join("solution/solve.sh").is_file() {
        case.script = vec![
            Step::Shell("bash /solution/solve.sh".into()),
            Step::Say("I ran the reference solution.".into()),
        ];
    }
    Ok((case, task))
}

impl HarborTask {
    /// Works out the environment that the task expects, or says why they cannot be had.
    fn read_environment(&mut self, file: &TaskFile, recipe: Option<&str>) -> Result<(), String> {
        let TaskFile { agent, verifier, environment, steps, .. } = file;
        let context = self.directory.join("environment");
        let composed = ["docker-compose.yaml", "docker-compose.yml"]
            .iter()
            .any(|name| context.join(name).exists());
        let is_set = |value: &toml::Value| {
            value.as_integer() != Some(0) && value.as_array().is_none_or(|list| !list.is_empty())
        };
        let needed = ["gpus", "tpu", "mcp_servers", "healthcheck", "skills_dir"]
            .into_iter()
            .find(|key| environment.rest.get(*key).is_some_and(is_set));
        if !steps.is_empty() {
            return Err("it has several `steps`".into());
        } else if composed {
            return Err("it needs images built and run from its compose file".into());
        } else if let Some(key) = needed {
            return Err(format!("it needs a container for `environment.{key}`"));
        } else if verifier.rest.contains_key("environment")
            || verifier.rest.get("environment_mode").and_then(toml::Value::as_str)
                == Some("separate")
        {
            return Err("it needs an image built for its verifier".into());
        }
        let image = match &environment.docker_image {
            Some(name) => dockerfile::read(&format!("FROM {name}"), &context)?,
            None => dockerfile::read(recipe.unwrap_or_default(), &context)?,
        };
        self.workdir =
            environment.workdir.clone().or(image.workdir).unwrap_or_else(|| "/app".into());
        let plain =
            self.workdir.components().skip(1).all(|part| matches!(part, Component::Normal(_)));
        let top = self.workdir.iter().nth(1).filter(|_| plain && self.workdir.is_absolute());
        if top.is_none_or(|top| TAKEN.iter().any(|taken| top == *taken)) {
            return Err(format!("it needs a container to work in {}", self.workdir.display()));
        }
        for (from, to) in image.copies {
            let inside = to.strip_prefix(&self.workdir);
            let inside = inside.map_err(|_| {
                format!("it needs an image built, to have {} outside its workdir", to.display())
            })?;
            self.copies.push((from, inside.to_owned()));
        }
        (self.image, self.env) = (image.base, image.env);
        self.env.extend(environment.env.clone());
        self.verifier_env = verifier.env.clone();
        let network = |phase: &Section| match phase
            .network_mode
            .as_ref()
            .or(environment.network_mode.as_ref())
            .map(String::as_str)
        {
            None => Ok(environment.allow_internet != Some(false)),
            Some("public") => Ok(true),
            Some("no-network") => Ok(false),
            Some(other) => Err(format!("its network mode `{other}` is not offered")),
        };
        (self.agent_network, self.verifier_network) = (network(agent)?, network(verifier)?);
        Ok(())
    }
}
