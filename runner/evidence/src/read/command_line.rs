//! The command that repeats a stored run.

use super::run::Run;
use crate::format::gate_terms::{DEFAULT_LEVEL, GateTerms};

impl Run {
    /// The command, with the suites and the options that chose and gated its trials, as a shell would take it.
    pub fn command_line(&self) -> String {
        let (manifest, chosen) = (&self.manifest, &self.manifest.selection);
        let cited = || manifest.cites.iter().map(|cited| cited.run.clone());
        let mut words = vec!["proofmark".to_owned(), self.command.clone()];
        match &*self.command {
            "merge" => words.extend(manifest.shards.iter().map(|shard| shard.run.clone())),
            "regrade" => words.extend(cited()),
            _ => {}
        }
        let suites = manifest.suites.iter().filter(|_| self.command != "merge");
        words.extend(suites.map(|path| self.relative(&path.to_string_lossy())));
        let one = |value: Option<String>| Vec::from_iter(value);
        let listed = |values: &[String]| one((!values.is_empty()).then(|| values.join(",")));
        let flags = [
            ("prompt", one(manifest.prompt.clone())),
            ("runtime", listed(&chosen.runtimes)),
            ("model", listed(&chosen.models)),
            ("harness", chosen.harnesses.clone()),
            ("variant", listed(&chosen.variants)),
            ("sandbox", one(chosen.sandbox.clone())),
            ("repeats", one(chosen.repeats.map(|count| count.to_string()))),
            ("filter", chosen.filters.clone()),
            ("tag", listed(&chosen.tags)),
            ("sample", one(chosen.sample.map(|count| count.to_string()))),
            ("seed", one((chosen.seed > 0).then(|| chosen.seed.to_string()))),
            ("shard", one(chosen.shard.map(|it| format!("{}/{}", it.index, it.count)))),
            ("retries", one((chosen.retries > 0).then(|| chosen.retries.to_string()))),
            ("replay", cited().filter(|_| manifest.replay.is_some()).collect()),
            ("on-miss", one(manifest.on_miss.map(|word| word.to_string()))),
            ("reuse", cited().filter(|_| manifest.reuse.is_some()).collect()),
        ];
        let is_own = |flag: &str| match &*self.command {
            "merge" => false,
            "regrade" => flag == "filter",
            _ => true,
        };
        let flags = flags.into_iter().filter(|(flag, _)| is_own(flag));
        for (flag, values) in flags {
            words.extend(values.into_iter().flat_map(|value| [format!("--{flag}"), value]));
        }
        words.extend(manifest.gate.iter().flat_map(gate_words));
        words.extend(manifest.allow_unsupported.then(|| "--allow-unsupported".into()));
        let is_plain =
            |word: &str| word.chars().all(|c| c.is_alphanumeric() || "-_./,@:".contains(c));
        let quoted = words.iter().map(|word| match shlex::try_quote(word) {
            Ok(quoted) if !is_plain(word) => quoted,
            _ => word.into(),
        });
        Vec::from_iter(quoted).join(" ")
    }
}

fn gate_words(GateTerms { settings, baseline, .. }: &GateTerms) -> Vec<String> {
    let baseline = baseline.as_ref().map(|it| match it.pool.len() {
        0 => it.origin.run.clone(),
        runs => format!("last:{runs}"),
    });
    let numbers = [
        ("--min-pass-rate", settings.min_pass_rate),
        ("--max-error-rate", settings.max_error_rate),
        ("--max-cost-increase", settings.max_cost_increase),
        ("--level", Some(settings.level).filter(|level| *level != DEFAULT_LEVEL)),
    ];
    let valued = [("--baseline", baseline)]
        .into_iter()
        .chain(numbers.map(|(flag, it)| (flag, it.map(|n| n.to_string()))));
    let switches = [
        ("--allow-removed", settings.allow_removed),
        ("--fail-inconclusive", settings.fail_inconclusive),
    ];
    let switches = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.into());
    valued
        .filter_map(|(flag, value)| Some([flag.into(), value?]))
        .flatten()
        .chain(switches)
        .collect()
}
