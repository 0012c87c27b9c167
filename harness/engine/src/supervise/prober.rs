//! Routes each question about the machine to a helper process. Questions for a vendor's driver go
//! to a process of the engine's own program, so that a thin binary needs no driver code. All other
//! questions go to the test binary.

use std::io;

use hwtest_runtime::worker;

use super::{Helper, Launch};
use crate::machine::vendor::{ask_driver, is_for_a_driver};
use crate::model::{Probe, Scale};
use crate::protocol::{Answer, Question, Reply, Request};

/// The environment variable that makes a process the helper for driver questions, and tells it the
/// inherited handles.
const DRIVERS_VARIABLE: &str = "HWTEST_DRIVERS";

/// Answers driver questions, if this process was started for that. Returns `None` at once in any
/// other process.
pub fn serve_drivers() -> Option<io::Result<()>> {
    worker::main(DRIVERS_VARIABLE, |link, _| {
        while let Some(Request::Probe(question)) = link.receive() {
            link.send(&Reply::Probed(ask_driver(&question)));
        }
        link.close();
    })
}

/// The two helpers that answer questions about the machine. Each starts with its first question.
pub(crate) struct Prober {
    binary: Helper,
    drivers: Helper,
    probes: Vec<Probe>,
}

impl Prober {
    /// Creates a prober for the binary that `launch` starts, and that declares `probes`.
    pub(super) fn new(launch: &Launch, probes: &[Probe], scale: Scale) -> Self {
        let launch = Launch { capture: true, ..launch.clone() };
        Self {
            drivers: Helper::new(launch.clone().of_engine(DRIVERS_VARIABLE), scale),
            binary: Helper::new(launch, scale),
            probes: probes.into(),
        }
    }

    /// Whether the question goes to the driver helper. A user's probe overrides a built-in fact of
    /// the same name.
    pub(crate) fn is_for_the_engine(question: &Question, probes: &[Probe]) -> bool {
        let hides =
            |probe: &Probe| matches!(question, Question::Fact { name, .. } if *name == probe.name);
        is_for_a_driver(question) && !probes.iter().any(hides)
    }

    pub(crate) fn ask(&mut self, question: &Question) -> Result<Answer, String> {
        match Self::is_for_the_engine(question, &self.probes) {
            true => self.drivers.probe(question),
            false => self.binary.probe(question),
        }
    }

    /// Returns the helper that answers this question.
    pub(super) fn into_helper(self, question: &Question) -> Helper {
        if Self::is_for_the_engine(question, &self.probes) { self.drivers } else { self.binary }
    }
}
