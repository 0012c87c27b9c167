//! Answers running tests' questions about the machine. A probe runs beside the supervisor's loop,
//! so that it holds up only the tests that wait for it.

use std::io::PipeReader;

use super::Helper;
use crate::machine::{FactError, Machine, ProbeError, Question};
use crate::model::{Device, Fact, SlotId};
use crate::protocol::Ticket;

pub(super) struct Facts {
    machine: Machine,
    helper: Helper,
    probing: Option<Question>,
    waiting: Vec<Query>,
}

pub(super) struct Query {
    pub(super) slot: SlotId,
    pub(super) ticket: Ticket,
    pub(super) name: String,
    pub(super) lease: Vec<Device>,
}

impl Facts {
    pub(super) fn new(mut machine: Machine, helper: Helper) -> Self {
        machine.stop_probing();
        Self { machine, helper, probing: None, waiting: Vec::new() }
    }

    pub(super) fn ask(&mut self, query: Query) {
        self.waiting.push(query);
    }

    pub(super) fn forget(&mut self, slot: SlotId) {
        self.waiting.retain(|query| query.slot != slot);
    }

    pub(super) fn pipes(&self) -> [Option<&PipeReader>; 2] {
        if self.probing.is_some() { self.helper.pipes() } else { [None; 2] }
    }

    /// The queries that can be answered by now. It starts a probe for the others.
    pub(super) fn answers(&mut self) -> Vec<(Query, Result<Option<Fact>, String>)> {
        let was_probing = self.probing.is_some();
        if was_probing
            && let Some(reply) = self.helper.poll().transpose()
            && let Some(question) = self.probing.take()
        {
            self.machine.learn(question, self.helper.answer_in(reply));
        }
        let mut answers = Vec::new();
        for query in std::mem::take(&mut self.waiting) {
            match self.machine.fact(&query.name, &query.lease) {
                Err(FactError::Probe(ProbeError::Pending(question))) => {
                    self.probe(question);
                    self.waiting.push(query);
                }
                answer => answers.push((query, answer.map_err(|error| error.to_string()))),
            }
        }
        // A user's probe may have made a GPU context, and has no lease.
        if was_probing && self.probing.is_none() {
            self.helper.retire();
        }
        answers
    }

    /// Unless another probe is running.
    fn probe(&mut self, question: Question) {
        if self.probing.is_none() {
            match self.helper.begin_probe(&question) {
                Ok(()) => self.probing = Some(question),
                Err(error) => self.machine.learn(question, Err(error.to_string())),
            }
        }
    }
}

impl Drop for Facts {
    fn drop(&mut self) {
        if self.probing.is_some() {
            self.helper.kill();
        }
    }
}
