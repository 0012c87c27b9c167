//! Answers running tests' questions about the machine. A probe runs beside the supervisor's loop,
//! so that it holds up only the tests that wait for it.

use std::io::PipeReader;

use super::{Helper, Suite};
use crate::machine::{FactError, Machine, ProbeError};
use crate::model::{BinaryId, ById, Device, Fact, SlotId};
use crate::protocol::{Question, Ticket};

pub(super) struct Facts<'a> {
    suites: &'a ById<BinaryId, Suite>,
    machines: &'a mut ById<BinaryId, Machine>,
    probing: Option<Probe>,
    waiting: Vec<Query>,
}

/// Its helper ends with it: a user's probe may have made a GPU context, and has no lease.
struct Probe {
    binary: BinaryId,
    question: Question,
    helper: Helper,
}

pub(super) struct Query {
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

    pub(super) fn ask(&mut self, query: Query) {
        self.waiting.push(query);
    }

    pub(super) fn forget(&mut self, slot: SlotId) {
        self.waiting.retain(|query| query.slot != slot);
    }

    pub(super) fn pipes(&self) -> [Option<&PipeReader>; 2] {
        self.probing.as_ref().map_or([None; 2], |probe| probe.helper.pipes())
    }

    /// The queries that can be answered by now. It starts a probe for the others.
    pub(super) fn answers(&mut self) -> Vec<(Query, Result<Option<Fact>, String>)> {
        if let Some(reply) = self.probing.as_mut().and_then(|probe| probe.helper.poll().transpose())
            && let Some(Probe { binary, question, mut helper }) = self.probing.take()
        {
            self.machines[binary].learn(question, helper.answer_in(reply));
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

    /// Unless another probe is running.
    fn probe(&mut self, binary: BinaryId, question: Question) {
        if self.probing.is_none() {
            let mut helper = self.suites[binary].prober().into_helper(&question);
            match helper.begin_probe(&question) {
                Ok(()) => self.probing = Some(Probe { binary, question, helper }),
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
