//! `runtimes`.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use indicatif::ProgressBar;
use proofmark_evidence::RunManifest;
use proofmark_report::render::Table;
use proofmark_runtimes::{Binder, Capability, Catalog, Descriptor, Origin, releases};
use proofmark_spec::{RuntimeEntry, SuitePlan, Wire};
use serde::Serialize;

use crate::api::context::Context;
use crate::api::plan::plan;
use crate::args::Format;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::print_table;

#[derive(Serialize)]
struct Listing {
    name: String,
    aliases: Vec<String>,
    /// It runs a suite that names no runtime.
    active: bool,
    installed: bool,
    /// False for a runtime whose real binary has never run.
    verified: bool,
    version: Option<String>,
    /// All that are among Proofmark's own installs. `version` is the one that a bare name means.
    versions: Vec<String>,
    origin: Option<Origin>,
    path: Option<PathBuf>,
    /// What is wrong, for one that is missing.
    problem: Option<String>,
    hint: Option<String>,
}

/// Lists each runtime, and whether it is installed.
pub async fn list(format: Format, context: &Context) -> Outcome {
    let defaults = context.loader()?.default_runtimes()?;
    let active: Vec<String> = defaults
        .iter()
        .filter_map(|entry| Some(Catalog::get(entry.backend_and_version().0)?.name.clone()))
        .collect();
    let binder = Binder::new(&context.machine());
    let each = Catalog::all().map(|descriptor| async {
        let descriptor = descriptor;
        let (install, missing) = binder
            .locate(&descriptor)
            .await
            .map_or_else(|missing| (None, Some(missing)), |install| (Some(install), None));
        Listing {
            name: descriptor.name.clone(),
            aliases: descriptor.aliases.clone(),
            active: active.contains(&descriptor.name),
            installed: install.is_some(),
            verified: !descriptor.unverified,
            version: install.as_ref().and_then(|install| install.version.clone()),
            versions: releases::installed(&descriptor, &context.env),
            origin: install.as_ref().map(|install| install.origin),
            path: install.and_then(|install| install.argv.first().map(PathBuf::from)),
            problem: missing.as_ref().map(|missing| missing.reason.clone()),
            hint: missing.map(|missing| missing.fix),
        }
    });
    let listings: Vec<Listing> = futures_util::stream::iter(each).buffered(4).collect().await;
    if format == Format::Json {
        console::json(&listings);
        return Ok(Exit::Success);
    }
    let mut table = Table::new(["runtime", "state", "version", "from, or how to get it"]);
    for listing in listings {
        let flags = [
            (listing.installed, "installed"),
            (!listing.installed, "missing"),
            (listing.active, "active"),
            (!listing.verified, "unverified"),
        ];
        let state: Vec<&str> =
            flags.into_iter().filter(|(set, _)| *set).map(|(_, word)| word).collect();
        let source = listing.hint.or(listing.origin.map(|origin| origin.to_string()));
        let others = listing.versions.iter().filter(|it| Some(*it) != listing.version.as_ref());
        let others = Vec::from_iter(others.cloned()).join(", ");
        let also = if others.is_empty() { others } else { format!(" (also {others})") };
        table.push([
            listing.name,
            state.join(", "),
            listing.version.unwrap_or("-".into()) + &also,
            source.unwrap_or_default(),
        ]);
    }
    print_table(&table, format);
    Ok(Exit::Success)
}

/// Installs runtimes into Proofmark's own directory.
pub async fn install(names: &[String], context: &Context) -> Outcome {
    let entries: Vec<RuntimeEntry> =
        names.iter().flat_map(|list| list.split(',')).map(RuntimeEntry::named).collect();
    for entry in &entries {
        Catalog::names().backend(entry.backend_and_version().0).map_err(Stop::usage)?;
    }
    let mut exit = Exit::Success;
    for entry in &entries {
        let (name, version) = entry.backend_and_version();
        let Some(descriptor) = Catalog::get(name).filter(|descriptor| !descriptor.is_in_process())
        else {
            console::result("builtin: built in");
            continue;
        };
        let spinner = std::io::stderr().is_terminal().then(ProgressBar::new_spinner);
        spinner.iter().for_each(|spinner| spinner.enable_steady_tick(Duration::from_millis(120)));
        let progress = |stage: &str| match &spinner {
            Some(spinner) => spinner.set_message(format!("{name}: {stage}")),
            None => console::note(&format!("{name}: {stage}")),
        };
        let installed =
            proofmark_runtimes::install(&descriptor, version, &context.machine(), &progress).await;
        spinner.iter().for_each(ProgressBar::finish_and_clear);
        match installed {
            Ok(directory) => {
                console::result(&format!("{name}: installed in {}", directory.display()))
            }
            Err(reason) => {
                console::note(&format!("error: cannot install {}: {reason}", entry.name));
                exit = Exit::NotJudged;
            }
        }
    }
    Ok(exit)
}

/// Prints what `install` would have to be given for these suites.
pub fn needed(suites: Vec<PathBuf>, context: &Context) -> Outcome {
    let plan = plan(&RunManifest { suites, ..RunManifest::default() }, &mut context.loader()?)?;
    let mut entries = Vec::new();
    for SuitePlan { suite, cells, .. } in &plan.suites {
        for cell in cells {
            let members = cell.harness.workflow.iter().flat_map(|workflow| &workflow.members);
            entries.extend(members.map(|member| cell.of_member(member, suite).runtime));
            entries.extend(cell.runtimes_to_try(suite));
        }
    }
    let managed =
        entries.iter().filter(|it| it.config.command.is_none() && it.config.python.is_none());
    let names = managed.filter_map(|entry| {
        let (backend, version) = entry.backend_and_version();
        let name = Catalog::get(backend).filter(|it| it.package.is_some())?.name.clone();
        Some(version.map_or(name.clone(), |version| format!("{name}@{version}")))
    });
    BTreeSet::from_iter(names).iter().for_each(|name| console::result(name));
    Ok(Exit::Success)
}

#[derive(Serialize)]
struct Release {
    version: String,
    installed: bool,
    /// It is the one that Proofmark was tested with.
    pinned: bool,
}

/// Lists a runtime's releases, oldest first.
pub async fn versions(
    name: &str,
    only_installed: bool,
    format: Format,
    context: &Context,
) -> Outcome {
    let descriptor = descriptor(name)?;
    let here = releases::installed(&descriptor, &context.env);
    let mut all = here.clone();
    if !only_installed {
        all.extend(releases::published(&descriptor).await.map_err(|cause| Stop {
            exit: Exit::NotJudged,
            message: format!(
                "cannot list the releases: {cause}\n--installed lists those that are here"
            ),
        })?);
    }
    releases::sort_versions(&mut all);
    let listed = Vec::from_iter(all.into_iter().map(|version| Release {
        installed: here.contains(&version),
        pinned: descriptor.package.as_ref().is_some_and(|package| package.version == version),
        version,
    }));
    if format == Format::Json {
        console::json(&listed);
        return Ok(Exit::Success);
    }
    let mut table = Table::new(["version", "state"]);
    for Release { version, installed, pinned } in listed {
        let state = [installed.then_some("installed"), pinned.then_some("pinned")];
        table.push([version, Vec::from_iter(state.into_iter().flatten()).join(", ")]);
    }
    print_table(&table, format);
    Ok(Exit::Success)
}

/// Removes installed releases. Nothing is removed unless all of them are there.
pub fn remove(names: &[String], context: &Context) -> Outcome {
    let mut doomed = BTreeSet::new();
    for entry in names.iter().map(|name| RuntimeEntry::named(name)) {
        let (name, version) = entry.backend_and_version();
        let descriptor = descriptor(name)?;
        let mut here = releases::installed(&descriptor, &context.env);
        here.retain(|own| version.is_none_or(|version| own == version));
        if here.is_empty() {
            return Err(Stop::usage(format!(
                "{} is not among Proofmark's own installs",
                entry.name
            )));
        }
        doomed.extend(here.into_iter().map(|version| (descriptor.name.clone(), version)));
    }
    for (name, version) in doomed {
        let removed = releases::remove(&*descriptor(&name)?, &version, &context.env);
        removed.map_err(|message| Stop { exit: Exit::NotJudged, message })?;
        console::result(&format!("removed {name}@{version}"));
    }
    Ok(Exit::Success)
}

fn descriptor(name: &str) -> Result<Arc<Descriptor>, Stop> {
    Catalog::names().backend(name).map_err(Stop::usage)?;
    Catalog::get(name).ok_or_else(|| Stop::usage(format!("Proofmark has no runtime `{name}`")))
}

#[derive(Serialize)]
struct Description {
    name: String,
    title: String,
    package: Option<String>,
    pinned_version: Option<String>,
    node: Option<u64>,
    verified: bool,
    wires: Vec<Wire>,
    capabilities: Vec<Capability>,
}

/// Lists what each runtime declares that it can do.
pub fn capabilities(format: Format) -> Outcome {
    let descriptions = Catalog::all().map(|descriptor| Description {
        name: descriptor.name.clone(),
        title: descriptor.title.clone(),
        package: descriptor
            .package
            .as_ref()
            .and_then(|package| package.npm.clone().or(package.pypi.clone())),
        pinned_version: descriptor.package.as_ref().map(|package| package.version.clone()),
        node: descriptor.node,
        verified: !descriptor.unverified,
        wires: descriptor.wires.clone(),
        capabilities: descriptor.capabilities.clone(),
    });
    if format == Format::Json {
        console::json(&descriptions.collect::<Vec<_>>());
        return Ok(Exit::Success);
    }
    let columns = ["runtime", "is", "pinned", "wire formats"]
        .into_iter()
        .chain(Capability::ALL.iter().map(|capability| capability.as_str()));
    let mut table = Table::new(columns);
    for Description { name, title, pinned_version, node, verified, wires, capabilities, .. } in
        descriptions
    {
        let mut pinned = pinned_version.unwrap_or(if verified { "-" } else { "unverified" }.into());
        pinned.extend(node.map(|major| format!(", Node {major}+")));
        let wires: Vec<&str> = wires.iter().map(|wire| wire.as_str()).collect();
        let marks = Capability::ALL.iter().map(|capability| {
            if capabilities.contains(capability) { "yes" } else { "-" }.to_owned()
        });
        table.push([name, title, pinned, wires.join(", ")].into_iter().chain(marks));
    }
    print_table(&table, format);
    Ok(Exit::Success)
}
