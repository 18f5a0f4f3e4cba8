//! Makes one run of a run's shards.

use std::collections::{BTreeMap, HashSet};

use proofmark_evidence::payload::RunStarted;
use proofmark_evidence::{
    Copier, Error, GateTerms, Kind, Labels, Log, Redactor, Run, RunDir, Signer, Store, scan,
};

use crate::opening::host;

/// Copies the shards into one sealed run. `allow_unsupported`, `gate` and `labels` go over the shards'.
///
/// It must not be called on an async thread.
pub fn merge(
    mut shards: Vec<(RunDir, Run)>,
    store: &Store,
    allow_unsupported: bool,
    gate: Option<GateTerms>,
    labels: Labels,
    signer: Option<&Signer>,
) -> Result<RunDir, Error> {
    shards.sort_by_key(|(_, run)| run.manifest.selection.shard.map(|shard| shard.index));
    let runs: Vec<&Run> = shards.iter().map(|(_, run)| run).collect();
    check_whole(&runs)
        .and_then(|()| check_alike(&runs))
        .and_then(|()| check_sources(&runs))
        .and_then(|()| check_images(&runs))
        .map_err(|cause| Error::Usage(format!("cannot merge: {cause}")))?;
    let runtime = tokio::runtime::Handle::current();
    let run = store.create_run()?;
    let mut opening = opening(&run, &shards[0].0, &runs, allow_unsupported, gate)?;
    opening.options.labels.extend(labels);
    let log = runtime.block_on(Log::create(run, Redactor::new([]), opening))?;
    let mut copier = Copier::new(&log);
    for (directory, shard) in &shards {
        let blobs = directory.blobs();
        let scanned = scan(directory, |event| match event.known_kind() {
            Some(Kind::RunStarted | Kind::RunResumed | Kind::RunFinished) => Ok(()),
            _ => runtime.block_on(copier.copy(event, &blobs)),
        })?;
        if scanned.head != shard.scan.head {
            return Err(Error::Damaged {
                path: directory.path().to_owned(),
                problem: "it changed while it was merged".into(),
            });
        }
    }
    let totals = runs.iter().flat_map(|run| &run.trials).map(|trial| trial.end.status).collect();
    runtime.block_on(log.seal(totals, signer)).map(|()| log.run().clone())
}

/// Each shard is there once. `runs` are in order.
fn check_whole(runs: &[&Run]) -> Result<(), String> {
    if let Some(probe) = runs.iter().find(|run| run.is_probe()) {
        return Err(format!("run {} is a probe run; join those with `proofmark matrix`", probe.id));
    }
    let place = |run: &Run| {
        run.manifest
            .selection
            .shard
            .ok_or_else(|| format!("run {} was not made with --shard", run.id))
    };
    let count = place(runs[0])?.count;
    let mut seen = BTreeMap::new();
    for run in runs {
        let shard = place(run)?;
        if shard.count != count {
            return Err(format!(
                "run {} is one of {count} shards, and run {} one of {}",
                runs[0].id, run.id, shard.count
            ));
        } else if let Some(other) = seen.insert(shard.index, &run.id) {
            return Err(format!(
                "shard {}/{count} is repeated, as {other} and {}",
                shard.index, run.id
            ));
        }
    }
    (1..=count)
        .find(|index| !seen.contains_key(index))
        .map_or(Ok(()), |index| Err(format!("shard {index}/{count} is missing")))
}

/// They are shards of one plan.
fn check_alike(runs: &[&Run]) -> Result<(), String> {
    let (first, specs) = (runs[0], runs[0].origin().specs);
    for run in runs {
        let own = run.origin().specs;
        let spec = specs.keys().chain(own.keys()).find(|path| specs.get(*path) != own.get(*path));
        let option = run.manifest.difference_between_shards(&first.manifest);
        let difference = spec
            .map(|path| format!("the spec {path}"))
            .or(option.map(|key| format!("the option `{key}`")));
        let grader = runs
            .iter()
            .find_map(|other| Some((other.manifest.changed_grader(&run.manifest)?, other)));
        let version =
            (run.runner_version != first.runner_version).then(|| "the version of Proofmark".into());
        let programs = run.provenance.as_ref().zip(first.provenance.as_ref());
        let program = programs.and_then(|(own, first)| own.changed_program(first));
        if let Some(what) = difference.or(version).or(program) {
            return Err(format!("{what} differs between runs {} and {}", first.id, run.id));
        } else if let Some((path, other)) = grader {
            return Err(format!(
                "the grader {path} differs between runs {} and {}",
                run.id, other.id
            ));
        }
    }
    // The environment can still make plans differ, as PROOFMARK_RUNTIME does.
    let trials = || runs.iter().flat_map(|run| &run.trials);
    let planned: u64 = runs.iter().map(|run| run.planned).sum();
    let places: HashSet<u64> =
        trials().map(|trial| trial.start.index).filter(|index| *index < planned).collect();
    let ids: HashSet<&String> = trials().map(|trial| &trial.id).collect();
    let plans: HashSet<_> = runs.iter().map(|run| run.manifest.plan).collect();
    match plans.len() == 1 && places.len() as u64 == planned && ids.len() == places.len() {
        true => Ok(()),
        false => Err("the shards were cut from different sets of trials".into()),
    }
}

/// Each image that is named was the same for every shard. Engines differ in what they take its digest of.
fn check_images(runs: &[&Run]) -> Result<(), String> {
    let mut seen = BTreeMap::new();
    let used =
        runs.iter().flat_map(|run| &run.trials).filter_map(|trial| trial.start.image.as_ref());
    for image in used.flat_map(|image| image.named()) {
        let first = *seen.entry(&image.name).or_insert(image);
        if first.digest != image.digest && (first.pinned.is_none() || first.pinned != image.pinned)
        {
            return Err(format!(
                "the image {} differs between the shards ({:.19} and {:.19}); name it by its digest",
                image.name, first.digest, image.digest
            ));
        }
    }
    Ok(())
}

/// Each source was the same for every shard that took it.
fn check_sources(runs: &[&Run]) -> Result<(), String> {
    let mut seen = BTreeMap::new();
    for run in runs {
        let starts = run.trials.iter().map(|trial| &trial.start);
        let workspaces = starts.clone().filter_map(|it| Some(("workspace", it.source.as_deref()?)));
        let skills = starts.flat_map(|it| &it.skills).map(|skill| ("skill", skill));
        for (kind, source) in workspaces.chain(skills) {
            let (version, first) =
                *seen.entry((kind, &source.name)).or_insert((&source.version, &run.id));
            if *version != source.version && *first != run.id {
                return Err(format!(
                    "the {kind} {} differs between runs {first} ({version:.12}) and {} ({:.12}); \
                     run every shard on the same files, and give `rev` as a commit's id",
                    source.name, run.id, source.version
                ));
            }
        }
    }
    Ok(())
}

fn opening(
    run: &RunDir,
    first: &RunDir,
    shards: &[&Run],
    allow_unsupported: bool,
    gate: Option<GateTerms>,
) -> Result<RunStarted, Error> {
    let mut started = first.started()?;
    (started.run, started.command, started.host) = (run.id().to_owned(), "merge".into(), host());
    started.trials = shards.iter().map(|shard| shard.planned).sum();
    let ran: HashSet<(&String, &String)> = shards
        .iter()
        .flat_map(|shard| &shard.trials)
        .map(|trial| (&trial.start.suite, &trial.start.case))
        .collect();
    started.left_out.retain(|suite, cases| {
        cases.retain(|case| !ran.contains(&(suite, case)));
        !cases.is_empty()
    });
    let each: Option<Vec<_>> = shards.iter().map(|shard| shard.provenance.clone()).collect();
    let joined = each.and_then(|each| each.into_iter().reduce(|all, next| all.joined(&next)));
    started.provenance = joined.map(Box::new);
    let is_common = |key: &String, value: &mut String| {
        shards.iter().all(|shard| shard.manifest.labels.get(key) == Some(value))
    };
    started.options.labels.retain(is_common);
    let cited = shards.iter().map(|shard| shard.citation()).collect();
    *started.options = started.options.merged(cited, allow_unsupported, gate);
    Ok(started)
}
