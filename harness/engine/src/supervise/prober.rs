//! Who answers a question about the machine. A vendor's driver is asked by a process of the engine's own program, so that
//! a thin binary needs no code for it. Everything else is asked of the test binary.

use std::io;

use hwtest_runtime::worker;

use super::{Helper, Launch};
use crate::machine::vendor::{ask_driver, is_for_a_driver};
use crate::model::{Probe, Scale};
use crate::protocol::{Answer, Question, Reply, Request};

/// Makes a process the one that asks the drivers, and names its handles.
const DRIVERS_VARIABLE: &str = "HWTEST_DRIVERS";

/// The main function of that process. Gives `None` in any other.
pub fn serve_drivers() -> Option<io::Result<()>> {
    worker::main(DRIVERS_VARIABLE, |link, _| {
        while let Some(Request::Probe(question)) = link.receive() {
            link.send(&Reply::Probed(ask_driver(&question)));
        }
        link.close();
    })
}

/// Each of its processes starts with its first question.
pub(crate) struct Prober {
    binary: Helper,
    drivers: Helper,
    probes: Vec<Probe>,
}

impl Prober {
    /// `launch` starts a worker of the binary that has these probes.
    pub(super) fn new(launch: &Launch, probes: &[Probe], scale: Scale) -> Self {
        let launch = Launch { capture: true, ..launch.clone() };
        Self {
            drivers: Helper::new(launch.clone().of_engine(DRIVERS_VARIABLE), scale),
            binary: Helper::new(launch, scale),
            probes: probes.into(),
        }
    }

    /// A user's probe hides a built-in fact of its name.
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

    pub(super) fn into_helper(self, question: &Question) -> Helper {
        if Self::is_for_the_engine(question, &self.probes) { self.drivers } else { self.binary }
    }
}
