//! From described binaries to a plan, or as far towards one as the action needs.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::io::{self, Write};
use std::sync::Arc;

use super::execute::Execution;
use super::machines::{Machines, require};
use super::sources::note_on_turns;
use super::{Code, Hosted, say};
use crate::environment::{Edit, setting, variable};
use crate::interop::{ctest, nextest};
use crate::machine::Machine;
use crate::model::code::SUCCESS;
use crate::model::{Binary, BinaryId, ById, Fact, Source};
use crate::options::{Action, Blind, HELD_LOCKS, Ignoring, LOCK_DIR, Options};
use crate::plan::{Input, Plan, Selection};
use crate::report::journal::Origin;
use crate::report::{self, Context, LastTimes, inspect};
use crate::supervise::Suite;
use crate::sys::Orphans;

/// A container has a `/dev/shm` of its own, and its runtime makes new device nodes, so those cannot be locked either.
const PRIVATE_LOCKS: &str = "other containers do not see this run's leases. Mount one host directory in all that share a \
    device, and name it in HWTEST_LOCK_DIR: `-v /dev/shm/hwtest-locks:/locks -e HWTEST_LOCK_DIR=/locks`";

pub struct Run<'a> {
    pub suites: ById<BinaryId, Suite>,
    /// The binaries that could not describe themselves, each with the error. They fail any action.
    pub broken: Vec<(Arc<str>, String)>,
    pub options: &'a Options,
    pub orphans: Orphans,
    /// Absent for `cargo hwtest run`.
    pub hosted: Option<Hosted>,
}

impl Run<'_> {
    pub fn perform(mut self) -> Code {
        let options = self.options;
        let binaries = self.suites.iter().map(|suite| suite.manifest.binary.clone()).collect();
        let mut machines = self.machines()?;
        if options.action == Action::ShowConfig {
            self.suites.first().ok_or("there is no test binary to ask")?;
            let binaries =
                Vec::from_iter(self.suites.iter().map(|suite| (&*suite.manifest, &suite.options)));
            let (text, errors) = inspect::show_config(&mut machines, &binaries, options);
            return self.answer(&text, errors);
        }

        let selection = self.select(&binaries, &mut machines)?;
        let lints = |selection: &Selection| report::lints(selection, &options.report);
        match &options.action {
            Action::CtestExport(directory) => {
                let exports = self.suites.entries().map(|(binary, suite)| ctest::Export {
                    binary,
                    manifest: &suite.manifest,
                    selection: &selection,
                    options: &suite.options,
                    ctest: &options.ctest,
                });
                let text = ctest::export(&Vec::from_iter(exports), directory)?;
                return self.answer(&text, self.lost_for_outer_runner());
            }
            Action::List => {
                let instances =
                    Vec::from_iter(selection.instances.iter().map(|instance| &**instance));
                return self
                    .answer(&inspect::list(&instances, &options.report)?, lints(&selection));
            }
            _ => {}
        }

        let origin = self.origin(&mut machines);
        if let Err(unmet) =
            options.machine.require.iter().try_for_each(|it| require(it, &mut machines))
        {
            if !origin.machines.is_empty() {
                let run = Context {
                    binaries: &binaries,
                    plan: &Plan::new(selection),
                    options: &options.report,
                };
                report::refuse(run, &origin, &unmet.to_string())?;
            }
            return Err(unmet);
        }
        let locks = self.find_static_locks(&selection);
        let plan = self.plan(selection, &mut machines)?;
        if options.action != Action::ListSkips && !self.has_restarted() {
            let notes = self.leftovers(&plan).into_iter().chain(note_on_turns(&plan, &locks));
            notes.for_each(|note| say(&format!("note: {note}")));
        }
        let text = match options.action {
            Action::ListSkips => {
                let text =
                    inspect::list(&nextest::ignored(&plan, &options.report.deny), &options.report)?;
                return self.answer(
                    &text,
                    [lints(&plan.selection), self.lost_for_outer_runner()].concat(),
                );
            }
            Action::Explain => inspect::explain(&plan, &options.report),
            _ => {
                self.caveats(&plan).into_iter().for_each(|caveat| self.warn(caveat));
                self.orphans.sweep();
                return Execution { run: self, binaries, plan, machines, origin }.start();
            }
        };
        self.answer(&text, lints(&plan.selection))
    }

    /// Prints what an action other than running has found.
    fn answer(&self, text: &str, mut errors: Vec<String>) -> Code {
        io::stdout()
            .write_all(text.as_bytes())
            .map_err(|e| format!("cannot write to standard output: {e}"))?;
        errors.extend(self.errors());
        if errors.is_empty() { Ok(SUCCESS) } else { Err(errors.join("\nerror: ").into()) }
    }

    /// nextest and CTest run each test by its name, and such a run does not look for lost tests. So their lists do.
    fn lost_for_outer_runner(&self) -> Vec<String> {
        self.lost_tests().errors.into_iter().map(|(_, error)| error).collect()
    }

    pub(super) fn errors(&self) -> impl Iterator<Item = String> {
        self.broken.iter().map(|(binary, error)| format!("{binary}: {error}"))
    }

    /// Then the first process has shown the notes and warnings.
    fn has_restarted(&self) -> bool {
        self.hosted.as_ref().is_some_and(|it| it.restart.is_some())
    }

    pub(super) fn warn(&self, warning: &str) {
        if !self.has_restarted() {
            say(&format!("warning: {warning}"));
        }
    }

    fn select(
        &self,
        binaries: &ById<BinaryId, Binary>,
        machines: &mut Machines,
    ) -> Result<Selection, Box<dyn Error>> {
        let Options { select, report, .. } = self.options;
        let reruns = select
            .only_failed
            .as_ref()
            .map(|failed| report::reruns(failed, binaries))
            .transpose()?;
        for (binary, _) in
            binaries.iter().zip(reruns.iter().flatten()).filter(|(_, it)| it.is_none())
        {
            self.warn(&format!(
                "`--rerun-failed` has no record of {}, so it selects all its tests",
                binary.id
            ));
        }
        let mut reruns = reruns.into_iter().flatten();
        let mut produced = ctest::Entry::new(self.options).produced();
        let inputs =
            self.suites.entries().zip(machines.iter_mut()).map(|((binary, suite), machine)| {
                Input {
                    manifest: &suite.manifest,
                    machine,
                    config: &suite.options.config,
                    rerun: reruns.next().flatten(),
                    shuffle_seed: suite.options.shuffle_seed,
                    produced: std::mem::take(&mut produced),
                    last_times: if report.keeps_times {
                        LastTimes::read(&binaries[binary])
                    } else {
                        BTreeMap::new()
                    },
                }
            });
        let selection = Selection::new(inputs.collect(), select)?;
        selection.warnings.iter().for_each(|warning| self.warn(warning));
        if let Some(stale) = report::stale(&selection).filter(|_| !select.denies_stale) {
            self.warn(&stale);
        }
        Ok(selection)
    }

    /// It has no machines if no journal is to be written.
    fn origin(&self, machines: &mut Machines) -> Origin {
        let has_journals =
            self.options.action == Action::Run && self.options.report.report_dir.is_some();
        let kind = |(suite, machine): (&Suite, _)| {
            inspect::machine_kind(
                machine,
                &self.options.machine,
                &suite.manifest,
                &suite.options.config,
            )
        };
        Origin {
            machines: self
                .suites
                .iter()
                .zip(machines.iter_mut())
                .filter(|_| has_journals)
                .map(kind)
                .collect(),
            broken: self.broken.iter().map(|(binary, _)| Arc::clone(binary)).collect(),
        }
    }

    fn plan(&self, selection: Selection, machines: &mut Machines) -> Result<Plan, Box<dyn Error>> {
        let (mut plan, mut has_leases) = (Plan::new(selection), false);
        for ((binary, Suite { manifest, options, .. }), machine) in
            self.suites.entries().zip(machines.iter_mut())
        {
            plan.add(binary, manifest, options, machine)?;
            if !has_leases && plan.groups.iter().any(|needs| needs.devices.is_some()) {
                has_leases = true;
                if self.has_private_locks(machine) {
                    self.warn(PRIVATE_LOCKS);
                }
            }
            // A user's probe may have made a GPU context.
            machine.stop_probing();
        }
        self.check_facts(std::mem::take(&mut plan.unknown_facts), machines)?;
        Ok(plan)
    }

    /// The variables of other variants that the caller has set, so that a `default` instance is not what it seems.
    fn leftovers(&self, plan: &Plan) -> BTreeSet<String> {
        let (mut notes, mut seen) = (BTreeSet::new(), BTreeSet::new());
        let defaults = plan
            .selection
            .instances
            .entries()
            .filter(|(_, it)| it.variant.as_ref().is_some_and(|it| it.name == "default"));
        for (job, instance) in defaults.filter(|(_, it)| seen.insert(Arc::as_ptr(&it.spec))) {
            let Some(needs) = plan.job(job).map(|job| &plan.groups[job.group]) else { continue };
            let env = needs.env.edits(&needs.suitable());
            let is_callers = |name| {
                env.inherits(name)
                    && !self.suites[instance.binary].options.env.has(name)
                    && variable(name).is_some()
            };
            for variant in &instance.spec.variants {
                for (name, ..) in variant
                    .changes
                    .iter()
                    .filter(|&(name, edit, _)| edit == Edit::Set && is_callers(name))
                {
                    notes.insert(format!(
                        "{name}, which the variant `{}` sets, is set in this shell too, so the `default` instances also have it",
                        variant.name
                    ));
                }
            }
        }
        notes
    }

    /// Whether the run is in a container, and nothing says that other containers see its locks.
    fn has_private_locks(&self, machine: &mut Machine) -> bool {
        self.options.action == Action::Run
            && self.options.machine.file.is_none()
            && variable(HELD_LOCKS).is_none()
            && setting(LOCK_DIR).is_none()
            && matches!(machine.fact("container", &[]), Ok(Some(Fact::Bool(true))))
    }

    /// Where this run will not do what it would under libtest.
    fn caveats(&self, plan: &Plan) -> BTreeSet<&'static str> {
        let run = &self.options.run;
        let mut caveats = BTreeSet::new();
        if run.blind_tool == Some(Blind::Tarpaulin) {
            caveats.insert("tarpaulin's default engine takes a dependency's src/lib.rs for yours, and hwtest has many; `--engine llvm` is exact");
        }
        for Suite { manifest, options, .. } in self.suites.iter().filter(|_| run.is_independent) {
            if let Source::Compiler { has_plain_serial_test: true } = manifest.binary.source
                && run.threads > 1
            {
                caveats.insert("serial_test's locks do not hold between workers; `cargo hwtest init` puts hwtest-serial-test in its place");
            }
            if options.ignoring == Ignoring::Tests && !plan.groups.is_empty() {
                caveats.insert("hwtest runs each `#[bench]` once, and measures nothing");
            }
        }
        caveats
    }
}
