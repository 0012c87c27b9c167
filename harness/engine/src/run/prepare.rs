//! Selects tests and builds the plan from the binaries' manifests. Actions such as `--list` stop as
//! soon as they have what they need.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::io::{self, Write};
use std::sync::Arc;

use super::execute::Execution;
use super::machines::{Machines, require};
use super::sources::note_on_turns;
use super::{ExitResult, HostProcess, say};
use crate::environment::{Edit, setting, variable};
use crate::interop::{ctest, nextest};
use crate::machine::Machine;
use crate::model::code::SUCCESS;
use crate::model::{Binary, BinaryId, ById, Fact, TestSource};
use crate::options::{Action, BlindCoverageTool, HELD_LOCKS, Ignoring, LOCK_DIR, Options};
use crate::plan::{Input, Plan, Selection};
use crate::report::journal::HeaderInfo;
use crate::report::{self, LastTimes, ReportContext, inspect};
use crate::supervise::Suite;
use crate::sys::Orphans;

/// The warning for leases inside a container. Other containers cannot see the lock files in its
/// private `/dev/shm`. Locking the device nodes would not help either, because the container
/// runtime creates new ones.
const PRIVATE_LOCKS: &str = "other containers do not see this run's leases. Mount one host directory in all that share a \
    device, and name it in HWTEST_LOCK_DIR: `-v /dev/shm/hwtest-locks:/locks -e HWTEST_LOCK_DIR=/locks`";

/// A run over one or more test binaries, before any tests are selected.
pub struct Run<'a> {
    pub suites: ById<BinaryId, Suite>,
    /// The binaries that failed to list their tests, each with its error. They fail any action.
    pub broken: Vec<(Arc<str>, String)>,
    pub options: &'a Options,
    pub orphans: Orphans,
    /// The host process. `None` under `cargo hwtest run`.
    pub hosted: Option<HostProcess>,
}

impl Run<'_> {
    /// Performs the action that the options ask for, such as listing or running the tests.
    pub fn perform(mut self) -> ExitResult {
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
                let run = ReportContext {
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
            let notes =
                self.inherited_variant_notes(&plan).into_iter().chain(note_on_turns(&plan, &locks));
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

    /// Prints the output of an action that runs no tests, and then fails if there are any errors.
    fn answer(&self, text: &str, mut errors: Vec<String>) -> ExitResult {
        io::stdout()
            .write_all(text.as_bytes())
            .map_err(|e| format!("cannot write to standard output: {e}"))?;
        errors.extend(self.errors());
        if errors.is_empty() { Ok(SUCCESS) } else { Err(errors.join("\nerror: ").into()) }
    }

    /// Returns the errors for lost tests. nextest and CTest run each test with `--exact`, which
    /// skips the scan for lost tests, so the listing for those runners does the scan instead.
    fn lost_for_outer_runner(&self) -> Vec<String> {
        self.lost_tests().errors.into_iter().map(|(_, error)| error).collect()
    }

    pub(super) fn errors(&self) -> impl Iterator<Item = String> {
        self.broken.iter().map(|(binary, error)| format!("{binary}: {error}"))
    }

    /// Returns whether the host has re-executed itself. If so, the first process has already
    /// printed the notes and warnings.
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
        let mut produced = ctest::EntryRun::new(self.options).produced();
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

    /// Collects the information for journal headers. It has no machines if no journal is written.
    fn origin(&self, machines: &mut Machines) -> HeaderInfo {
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
        HeaderInfo {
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
            // Stop the probe process, because a user's probe may have left a GPU context in it.
            machine.stop_probing();
        }
        self.check_facts(std::mem::take(&mut plan.unknown_facts), machines)?;
        Ok(plan)
    }

    /// Returns a note for each variable that a variant sets and that is also set in the user's
    /// shell. The `default` instances inherit such a variable, and so do not test the default.
    fn inherited_variant_notes(&self, plan: &Plan) -> BTreeSet<String> {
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

    /// Returns whether the run is in a container, with no sign that other containers see its locks.
    fn has_private_locks(&self, machine: &mut Machine) -> bool {
        self.options.action == Action::Run
            && self.options.machine.file.is_none()
            && variable(HELD_LOCKS).is_none()
            && setting(LOCK_DIR).is_none()
            && matches!(machine.fact("container", &[]), Ok(Some(Fact::Bool(true))))
    }

    /// Returns warnings about the ways in which this run will behave differently than under
    /// libtest.
    fn caveats(&self, plan: &Plan) -> BTreeSet<&'static str> {
        let run = &self.options.run;
        let mut caveats = BTreeSet::new();
        if run.blind_tool == Some(BlindCoverageTool::Tarpaulin) {
            caveats.insert("tarpaulin's default engine takes a dependency's src/lib.rs for yours, and hwtest has many; `--engine llvm` is exact");
        }
        for Suite { manifest, options, .. } in self.suites.iter().filter(|_| run.is_independent) {
            if let TestSource::Compiler { has_plain_serial_test: true } = manifest.binary.source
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
