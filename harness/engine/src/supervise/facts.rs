//! Answers the questions that running tests ask about the machine. Probes run in a helper process
//! that the supervisor's loop polls, so a slow probe delays only the tests that wait for it.

use std::io::PipeReader;

use super::{Helper, Suite};
use crate::machine::{FactError, Machine, ProbeError};
use crate::model::{BinaryId, ById, Device, Fact, SlotId};
use crate::protocol::{Question, Ticket};

/// The unanswered queries, and the single probe that may be running for them.
pub(super) struct Facts<'a> {
    suites: &'a ById<BinaryId, Suite>,
    machines: &'a mut ById<BinaryId, Machine>,
    probing: Option<RunningProbe>,
    waiting: Vec<FactQuery>,
}

/// A probe in progress. Its helper process ends with it, because a user's probe may have created a
/// GPU context without holding a lease.
struct RunningProbe {
    binary: BinaryId,
    question: Question,
    helper: Helper,
}

/// A running test's request for the fact called `name`.
pub(super) struct FactQuery {
    pub(super) slot: SlotId,
    pub(super) ticket: Ticket,
    pub(super) binary: BinaryId,
    pub(super) name: String,
    pub(super) lease: Vec<Device>,
}

impl<'a> Facts<'a> {
    pub(super) fn new(
        suites: &'a ById<BinaryId, Suite>,
        machines: &'a mut ById<BinaryId, Machine>,
    ) -> Self {
        machines.iter_mut().for_each(Machine::stop_probing);
        Self { suites, machines, probing: None, waiting: Vec::new() }
    }

    pub(super) fn ask(&mut self, query: FactQuery) {
        self.waiting.push(query);
    }

    /// Drops the queries of a worker that has exited.
    pub(super) fn forget(&mut self, slot: SlotId) {
        self.waiting.retain(|query| query.slot != slot);
    }

    pub(super) fn pipes(&self) -> [Option<&PipeReader>; 2] {
        self.probing.as_ref().map_or([None; 2], |probe| probe.helper.pipes())
    }

    /// Returns the queries that can be answered now, with their answers. Starts a probe if a query
    /// needs one.
    pub(super) fn answers(&mut self) -> Vec<(FactQuery, Result<Option<Fact>, String>)> {
        if let Some(reply) = self.probing.as_mut().and_then(|probe| probe.helper.poll().transpose())
            && let Some(RunningProbe { binary, question, mut helper }) = self.probing.take()
        {
            self.machines[binary].learn(question, helper.probe_answer(reply));
        }
        let mut answers = Vec::new();
        for query in std::mem::take(&mut self.waiting) {
            match self.machines[query.binary].fact(&query.name, &query.lease) {
                Err(FactError::Probe(ProbeError::Pending(question))) => {
                    self.probe(query.binary, question);
                    self.waiting.push(query);
                }
                answer => answers.push((query, answer.map_err(|error| error.to_string()))),
            }
        }
        answers
    }

    /// Starts a probe for the question, unless another probe is still running.
    fn probe(&mut self, binary: BinaryId, question: Question) {
        if self.probing.is_none() {
            let mut helper = self.suites[binary].prober().into_helper(&question);
            match helper.begin_probe(&question) {
                Ok(()) => self.probing = Some(RunningProbe { binary, question, helper }),
                Err(error) => self.machines[binary].learn(question, Err(error.to_string())),
            }
        }
    }
}

impl Drop for Facts<'_> {
    fn drop(&mut self) {
        self.probing.iter_mut().for_each(|probe| probe.helper.kill());
    }
}
