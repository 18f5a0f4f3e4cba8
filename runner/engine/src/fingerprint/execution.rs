//! The parts of a fingerprint that say what the agent met.

use std::path::Path;

use proofmark_runtimes::Binding;
use proofmark_spec::harness::McpAddress;
use proofmark_spec::suite::Workspace;
use proofmark_spec::suite::paths_in;
use proofmark_spec::variables::expand;
use proofmark_spec::{Case, Model, Suite};
use serde_json::{Value, json};

use super::files::Input;
use super::sheet::{Scope, Sheet, Summed, remove};

/// A case's keys that only label it.
const LABELS: [&str; 6] = ["id", "tags", "description", "harness", "control", "measures"];

/// A case's keys that belong to another part, or to none.
const ELSEWHERE: [&str; 12] = [
    "workspace",
    "layers",
    "fix",
    "files",
    "scripts",
    "timeout",
    "setup_timeout",
    "approvals",
    "checks",
    "requires",
    "protected",
    "hidden",
];

/// What all the trials of one harness, runtime and model share.
pub(super) struct Setup {
    harness: Summed,
    pub runtime: Summed,
    model: Summed,
    settings: Summed,
}

impl Setup {
    pub async fn of(scope: Scope<'_>, binding: &Binding, replaying: Option<&str>) -> Self {
        let (mut runtimes, mut models) = (scope.sheet(), scope.sheet());
        runtimes.add("proofmark", env!("CARGO_PKG_VERSION"));
        models.add("replaying", replaying);
        for (_, agent) in binding.agents() {
            add_runtime(&mut runtimes, scope.suite, agent).await;
            add_model(&mut models, scope.suite, agent);
        }
        Self {
            harness: harness(scope, binding).await,
            runtime: runtimes.sum(),
            model: models.sum(),
            settings: settings(scope, binding).await,
        }
    }

    /// The harness, with the skills and instruction files that it names in this case's workspace.
    pub async fn harness(&self, scope: Scope<'_>, case: &Case, binding: &Binding) -> Summed {
        let mut paths = Vec::new();
        for (_, agent) in binding.agents() {
            let harness = &agent.cell.harness;
            paths.extend(harness.instruction_files().into_iter().flatten().cloned());
            for skill in harness.skills() {
                let folder = format!("{}/{skill}", harness.skills_dir());
                paths.extend([format!("{folder}.md"), folder]);
            }
        }
        if paths.is_empty() {
            return self.harness;
        }
        let mut sheet = scope.sheet();
        sheet.include(self.harness);
        for path in paths {
            let written = case.files.iter().filter(|(name, _)| Path::new(name).starts_with(&path));
            sheet.add("written", Vec::from_iter(written));
            if let Some(Workspace::Directory(root)) = &case.workspace {
                sheet.read("copied", Input::Whole(root.join(path))).await;
            }
        }
        sheet.sum()
    }

    /// The model, with the case's script if that is what plays.
    pub async fn model(&self, scope: Scope<'_>, case: &Case, binding: &Binding) -> Summed {
        if !binding.agents().iter().any(|(_, agent)| matches!(agent.model, Model::Scripted(_))) {
            return self.model;
        }
        let mut sheet = scope.sheet();
        sheet.include(self.model);
        let scripted = case.turns.iter().enumerate().filter(|(_, turn)| !turn.script.is_empty());
        sheet.add("turns", Vec::from_iter(scripted.map(|(place, turn)| (place, &turn.script))));
        sheet.add("scripts", &case.scripts);
        if let Some(fix) = case.fix.as_ref().filter(|fix| fix.is_played) {
            sheet.add("fix", &fix.commit.rev);
        }
        for step in case.task.iter().flat_map(|task| &task.steps) {
            sheet.read("solution", Input::Whole(step.directory.join("solution"))).await;
        }
        sheet.sum()
    }

    /// The suite's settings, with those that a case may replace.
    pub fn settings(&self, scope: Scope<'_>, case: &Case) -> Summed {
        let mut sheet = scope.sheet();
        sheet.include(self.settings);
        sheet.add("timeout", case.timeout.unwrap_or(scope.suite.timeout));
        sheet.add("approvals", case.approvals.or(scope.suite.approvals));
        sheet.sum()
    }
}

/// What the agent is asked.
pub(super) async fn case(scope: Scope<'_>, case: &Case, binding: &Binding) -> Summed {
    let mut sheet = scope.sheet();
    let Ok(mut fields) = serde_json::to_value(case) else {
        sheet.doubt();
        return sheet.sum();
    };
    remove(&mut fields, &LABELS);
    remove(&mut fields, &ELSEWHERE);
    // A row's columns hold the expected answers too, and reach only a runtime that has templates.
    let has_templates = |(_, agent): &(&str, &Binding)| {
        let config = &agent.cell.runtime.config;
        config.manifest.is_some() || config.row.is_some() || is_hosts(agent)
    };
    if !binding.agents().iter().any(has_templates) {
        remove(&mut fields, &["vars"]);
    }
    for turn in fields["turns"].as_array_mut().into_iter().flatten() {
        remove(turn, &["checks", "script"]);
    }
    if let Some(image) = fields.get_mut("image") {
        remove(image, &["source"]);
    }
    sheet.add("case", fields);
    if let Some(name) = case.user.as_ref().and_then(|user| user.model.as_ref()) {
        sheet.add("user", provider(scope.suite, &Model::parse(name, None)));
    }
    for image in case.turns.iter().flat_map(|turn| &turn.images) {
        sheet.read("image", Input::Whole(image.clone())).await;
        sheet.relabel(image.clone());
    }
    for skill in &case.skills {
        sheet.read("skill", Input::Whole(skill.directory.clone())).await;
    }
    if let Some(setup) = &case.setup {
        sheet.read_named(paths_in(&setup.argv(), scope.suite)).await;
    }
    sheet.sum()
}

/// The files that are in place before `setup` runs.
pub(super) async fn workspace(scope: Scope<'_>, case: &Case) -> Option<Summed> {
    let mut sheet = scope.sheet();
    match &case.workspace {
        None => {}
        Some(Workspace::Directory(root)) => {
            sheet.read("directory", Input::Workspace(root.clone())).await;
        }
        Some(Workspace::Revision(source)) if Path::new(&source.git).is_absolute() => {
            let (repository, revision) = (source.git.clone().into(), source.rev.clone());
            sheet.read("commit", Input::Commit { repository, revision }).await;
        }
        Some(Workspace::Revision(source)) => {
            sheet.add("revision", &source.rev);
            let is_commit = [40, 64].contains(&source.rev.len())
                && source.rev.bytes().all(|byte| byte.is_ascii_hexdigit());
            if !is_commit {
                sheet.add("repository", without_credentials(&source.git));
                sheet.doubt();
            }
        }
    }
    if !case.layers.remove.is_empty() {
        sheet.add("remove", &case.layers.remove);
    }
    for overlay in case.layers.each() {
        sheet.add("paths", &overlay.paths);
        match &overlay.source {
            Workspace::Directory(root) => {
                sheet.read("overlay", Input::Whole(root.clone())).await;
            }
            Workspace::Revision(_) => sheet.doubt(),
        }
    }
    if !case.files.is_empty() {
        sheet.add("files", &case.files);
    }
    if let Some(task) = &case.task {
        let named = task.steps.iter().filter(|step| step.name.is_some());
        for path in task
            .environment
            .copied()
            .cloned()
            .chain(named.map(|step| step.directory.join("workdir")))
        {
            sheet.read("copy", Input::Whole(path)).await;
        }
    }
    sheet.sum_if_any()
}

async fn harness(scope: Scope<'_>, binding: &Binding) -> Summed {
    let (mut sheet, harness) = (scope.sheet(), &binding.cell.harness);
    let mut fields = Value::from(harness.written().clone());
    remove(&mut fields, &["name", "description", "metadata", "inherits", "extends", "checks"]);
    fields.sort_all_objects();
    sheet.add("harness", fields);
    for server in &harness.mcp_servers {
        match &server.address {
            McpAddress::Stdio { argv, env } => {
                sheet.read_named(paths_in(argv, scope.suite)).await;
                // A secret counts by its name. Any other variable of the caller's may be one too.
                let takes_variable = |text: &String| {
                    let filled =
                        expand(text, |name| binding.host.variable(name).map(str::to_owned));
                    filled.used.iter().any(|(_, value)| !scope.redactor.finds(value.as_bytes()))
                };
                if argv.iter().chain(env.values()).any(takes_variable) {
                    sheet.doubt();
                }
            }
            McpAddress::Http { .. } => sheet.doubt(),
        }
    }
    // These are code in the program that embeds Proofmark.
    let hooks = &binding.hooks;
    let mut members = harness.workflow.iter().flat_map(|workflow| &workflow.members);
    if !hooks.tools.is_empty()
        || hooks.approve.is_some()
        || hooks.answer.is_some()
        || hooks.authorize_tool.is_some()
        || members.any(|member| member.step.is_some())
    {
        sheet.doubt();
    }
    sheet.sum()
}

fn is_hosts(agent: &Binding) -> bool {
    agent.hooks.runtimes.contains_key(&agent.descriptor.name)
}

async fn add_runtime(sheet: &mut Sheet<'_>, suite: &Suite, agent: &Binding) {
    let config = &agent.cell.runtime.config;
    sheet.add("backend", &agent.descriptor.name);
    let mut fields = serde_json::to_value(config).unwrap_or_default();
    remove(&mut fields, &["command", "home", "manifest"]);
    sheet.add("config", fields);
    for (name, path) in [("home", &config.home), ("manifest", &config.manifest)] {
        if let Some(path) = path {
            sheet.read(name, Input::Whole(path.clone())).await;
        }
    }
    let Ok(install) = &agent.install else { return sheet.doubt() };
    sheet.add("version", &install.version);
    if is_hosts(agent) || agent.is_elsewhere() || !agent.import_roots().is_empty() {
        sheet.doubt();
    }
    let Some((program, arguments)) = install.argv.split_first() else { return };
    match agent.host.find_program(program) {
        Some(path) => {
            sheet.read("program", Input::Program { path, install: install.root.clone() }).await;
        }
        None => sheet.doubt(),
    }
    sheet.add("arguments", arguments);
    let named = paths_in(&[arguments, &config.args].concat(), suite);
    sheet.read_named(named.clone()).await;
    for script in named.iter().filter(|_| agent.descriptor.opaque) {
        sheet.read_beside(script, None).await;
    }
}

fn add_model(sheet: &mut Sheet<'_>, suite: &Suite, agent: &Binding) {
    sheet.add("model", agent.model.to_string());
    if let Some(endpoint) = agent.endpoint() {
        sheet.add("address", endpoint.address(agent.wire));
        sheet.add("wire", agent.wire);
        sheet.add("provider", provider(suite, &agent.model));
    }
}

/// How the suite declares a model's provider, if it does. A header counts by its name alone.
pub(super) fn provider(suite: &Suite, model: &Model) -> Option<Value> {
    let declared = suite.providers.get(model.provider()?)?;
    let headers = Vec::from_iter(declared.headers.keys());
    let parts = [
        json!(declared.base_url.as_deref().map(without_credentials)),
        json!(declared.wire),
        json!(headers),
    ];
    Some(
        parts
            .into_iter()
            .chain(declared.finish_reasons.iter().chain(&declared.preset).map(|word| json!(word)))
            .collect(),
    )
}

fn without_credentials(url: &str) -> &str {
    let address = url.split('?').next().unwrap_or(url);
    address.rsplit('@').next().unwrap_or(address)
}

async fn settings(scope: Scope<'_>, binding: &Binding) -> Summed {
    let (mut sheet, suite) = (scope.sheet(), scope.suite);
    sheet.add("sandbox", binding.is_sandboxed().then_some(&binding.cell.sandbox));
    let plain = suite.env.iter().filter(|(name, _)| !suite.secrets.contains(name));
    sheet.add("env", Vec::from_iter(plain));
    let is_set =
        |name: &String| suite.env.contains_key(name) || binding.host.variable(name).is_some();
    for (key, names) in [("secrets", &suite.secrets), ("pass_env", &suite.pass_env)] {
        let mut names = Vec::from_iter(names.iter().map(|name| (name, is_set(name))));
        names.sort();
        sheet.add(key, names);
    }
    // The evidence does not hold these values, and one may be a secret too short to redact.
    if suite.pass_env.iter().any(is_set) {
        sheet.doubt();
    }
    if let Some(hosts) = &suite.allowed_hosts {
        sheet.add("allowed_hosts", hosts);
    }
    sheet.add("budget", suite.budget.trial);
    if suite.budget.trial.cost.is_some() {
        sheet.add("prices", &suite.prices);
    }
    for mount in &suite.mounts {
        sheet.add("mount", (scope.label(&mount.path), mount.writable));
        if mount.writable {
            sheet.doubt();
        } else {
            sheet.read("mounted", Input::Mount(mount.path.clone())).await;
        }
    }
    sheet.sum()
}
