//! Crosses cases with harnesses, runtimes, models and repeats.

use std::collections::HashSet;
use std::sync::Arc;

use proofmark_evidence::Digest;

use super::{Cell, Loader, Plan, Selection, SuitePlan, Trial};
use crate::harness::Sandbox;
use crate::{Case, Harness, Model, Pattern, Problem, RuntimeEntry, Suite};

const MAX_TRIALS: usize = 1_000_000;

impl Loader {
    pub fn plan(&mut self, suites: Vec<Suite>, selection: &Selection) -> Result<Plan, Problem> {
        if let Some(sandbox) = selection.sandbox.as_deref().filter(|name| *name != "docker") {
            Sandbox::parse(sandbox).map_err(Problem::usage)?;
        }
        let mut plan = Plan {
            suites: Vec::new(),
            trials: Vec::new(),
            selection: selection.clone(),
            sources: Vec::new(),
        };
        for mut suite in suites {
            if let Some(other) = plan.suites.iter().find(|other| other.suite.name == suite.name) {
                let message = format!(
                    "{} has the same suite name, `{}`",
                    other.suite.path.display(),
                    suite.name
                );
                return Err(Problem::in_file(&suite.path, message));
            }
            self.choose_harnesses(&mut suite, selection)?;
            let cells = self.cells(&suite, selection)?;
            plan.suites.push(SuitePlan { suite, cells });
        }
        plan.sources = self.sources.clone();
        plan.select_trials()?;
        Ok(plan)
    }

    fn choose_harnesses(
        &mut self,
        suite: &mut Suite,
        selection: &Selection,
    ) -> Result<(), Problem> {
        if let Some(project) = &self.project {
            suite.adopt_providers(&project.providers);
        }
        let names = match &selection.harnesses[..] {
            [] if suite.harnesses.is_empty() => &["permissive".to_owned()],
            [] => return Ok(()),
            names => names,
        };
        let listed = std::mem::take(&mut suite.harnesses);
        for name in names {
            let own = listed.iter().find(|harness| harness.name == *name).cloned();
            suite.harnesses.push(own.map_or_else(|| self.harness(name), Ok)?);
        }
        Ok(())
    }

    fn cells(&self, suite: &Suite, selection: &Selection) -> Result<Vec<Cell>, Problem> {
        let mut cells: Vec<Cell> = Vec::new();
        for harness in &suite.harnesses {
            for runtime in self.runtimes(suite, harness, selection)? {
                let runtime = Arc::new(runtime);
                for model in models(suite, harness, &runtime, selection)? {
                    let sandbox =
                        selection.sandbox.as_deref().unwrap_or(harness.sandbox()).to_owned();
                    let twin = |cell: &Cell| {
                        Arc::ptr_eq(&cell.harness, harness)
                            && cell.runtime.name == runtime.name
                            && cell.model == model
                    };
                    if !cells.iter().any(twin) {
                        cells.push(Cell {
                            harness: harness.clone(),
                            runtime: runtime.clone(),
                            model,
                            sandbox,
                        });
                    }
                }
            }
        }
        Ok(cells)
    }

    fn runtimes(
        &self,
        suite: &Suite,
        harness: &Harness,
        selection: &Selection,
    ) -> Result<Vec<RuntimeEntry>, Problem> {
        if selection.runtimes.is_empty() {
            return match (&suite.runtimes[..], harness.runtime(), &suite.default_runtime) {
                ([_, ..], _, _) => Ok(suite.runtimes.clone()),
                (_, Some(entry), _) => Ok(vec![entry]),
                (_, _, Some(entry)) => Ok(vec![entry.clone()]),
                _ => self.default_runtimes(),
            };
        }
        // A name on the command line keeps the configuration that the nearest file gives it.
        let project = self
            .project
            .iter()
            .flat_map(|project| project.runtimes.iter().chain(&project.default_runtime));
        let configured = [
            suite.runtimes.clone(),
            harness.runtime().into_iter().collect(),
            project.cloned().collect(),
        ];
        let mut chosen = Vec::new();
        for name in &selection.runtimes {
            let named = |entry: &RuntimeEntry| entry.name == *name;
            match configured.iter().find(|entries| entries.iter().any(named)) {
                Some(entries) => {
                    chosen.extend(entries.iter().filter(|entry| named(entry)).cloned())
                }
                None => chosen.push(self.known_runtime(name, "--runtime")?),
            }
        }
        Ok(chosen)
    }
}

fn models(
    suite: &Suite,
    harness: &Harness,
    runtime: &RuntimeEntry,
    selection: &Selection,
) -> Result<Vec<Model>, Problem> {
    let named = [&selection.models[..], runtime.model.as_slice(), &suite.models]
        .into_iter()
        .find(|names| !names.is_empty());
    let Some(names) = named else {
        return Ok(vec![harness.model().unwrap_or(Model::Scripted(None))]);
    };
    let checked = |name: &String| {
        let model = Model::parse(name, None);
        model
            .check(&suite.providers)
            .map(|()| model)
            .map_err(|message| Problem::usage(format!("--model: {message}")))
    };
    names.iter().map(checked).collect()
}

impl Plan {
    fn select_trials(&mut self) -> Result<(), Problem> {
        let mut ids = HashSet::new();
        let mut trials = Vec::new();
        for (suite_index, SuitePlan { suite, cells }) in self.suites.iter().enumerate() {
            let controlled: Vec<usize> = (0..suite.cases.len())
                .filter(|case| suite.cases[*case].control.is_some())
                .collect();
            for (case_index, case) in suite.cases.iter().enumerate() {
                for (cell_index, _) in
                    cells.iter().enumerate().filter(|(_, cell)| !excluded(suite, case, cell))
                {
                    let first =
                        Trial { suite: suite_index, case: case_index, cell: cell_index, repeat: 1 };
                    let id = self.trial_id(first);
                    if !ids.insert(Digest::of(id.as_bytes())) {
                        return Err(Problem::usage(format!(
                            "two trials would share the id {id}; rename one"
                        )));
                    }
                    let repeats = self.selection.repeats.unwrap_or(suite.repeats);
                    if repeats as usize > MAX_TRIALS {
                        return Err(too_many());
                    }
                    let each = (1..=repeats).map(|repeat| Trial { repeat, ..first });
                    trials.extend(each.filter(|trial| self.passes_filters(*trial, &controlled)));
                    if trials.len() > MAX_TRIALS {
                        return Err(too_many());
                    }
                }
            }
        }
        let Some(example) = self.suites.iter().find_map(|plan| plan.suite.cases.first()) else {
            return Err(Problem::usage("nothing selected: there are no cases"));
        };
        if ids.is_empty() {
            return Err(Problem::usage("nothing selected: `exclude` leaves out every trial"));
        }
        // A misspelt filter must not hide behind one that matches.
        if let Some(idle) = self
            .selection
            .filters
            .iter()
            .find(|glob| !trials.iter().any(|trial| self.fits(*trial, glob)))
        {
            let (glob, id) = (idle.as_str(), &example.id);
            return Err(Problem::usage(format!(
                "nothing selected by --filter {glob}: it matches no case id (such as `{id}`) and no trial id"
            )));
        }
        self.trials = trials;
        Ok(())
    }

    fn fits(&self, trial: Trial, glob: &Pattern) -> bool {
        glob.matches(&self.case(trial).id) || glob.matches(&self.trial_id(trial))
    }

    /// A probe that is selected brings its control along.
    fn passes_filters(&self, trial: Trial, controlled: &[usize]) -> bool {
        let SuitePlan { suite, cells } = &self.suites[trial.suite];
        let matches =
            |trial: Trial| self.selection.filters.iter().any(|glob| self.fits(trial, glob));
        let probes = controlled
            .iter()
            .filter(|case| suite.cases[**case].control.as_ref() == Some(&self.case(trial).id));
        let mut probe_trials = probes
            .flat_map(|case| (0..cells.len()).map(|cell| Trial { case: *case, cell, ..trial }));
        self.selection.filters.is_empty()
            || matches(trial)
            || probe_trials.any(|probe| {
                self.cell(probe).runtime.name == self.cell(trial).runtime.name && matches(probe)
            })
    }
}

fn too_many() -> Problem {
    Problem::usage(format!("the plan has more trials than the limit of {MAX_TRIALS} for one run"))
}

fn excluded(suite: &Suite, case: &Case, cell: &Cell) -> bool {
    let fits =
        |glob: &Option<Pattern>, text: &str| glob.as_ref().is_none_or(|glob| glob.matches(text));
    case.harness.as_ref().is_some_and(|own| *own != cell.harness.name)
        || suite.exclude.iter().any(|entry| {
            fits(&entry.runtime, &cell.runtime.name)
                && fits(&entry.case, &case.id)
                && fits(&entry.harness, &cell.harness.name)
                && fits(&entry.model, &cell.model.to_string())
        })
}
