//! Acts as the supervisor for a thin test binary, which has no supervisor of its own and starts
//! this program as its child. The binary remains the run's [`Host`]: we send it orders through a
//! pipe for the things that only it can do.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, OnceLock, PoisonError};

use hwtest_runtime::model::code::{FAILURE, SUCCESS};
use hwtest_runtime::protocol::host::{Host, Notice, Order, Pipes, Restart};
use hwtest_runtime::protocol::{Answer, Inbox, Question, VERSION, framed};
use hwtest_runtime::sys::{self, Catch, Orphans, Relay, Signals};

static HOST: OnceLock<ThinBinary> = OnceLock::new();
static RELAY: OnceLock<Relay> = OnceLock::new();

/// The connection to the thin test binary that has started this process.
struct ThinBinary {
    orders: File,
    /// The binary's answers: all its notices except for signals.
    answers: Mutex<Receiver<Notice>>,
    /// The pipes to the binary's main thread, for when that thread serves as a worker.
    main_thread: Mutex<Option<Pipes>>,
}

/// The main function of this role. `arguments` are the binary's protocol version, followed by the
/// handles of its pipes. Returns the exit code.
pub(super) fn main(arguments: &[OsString]) -> io::Result<u8> {
    let handles = match arguments {
        [version, handles @ ..] if version == VERSION => handles.iter(),
        // On a version mismatch, exit silently. The binary reports it, since it knows where the
        // right version can be installed from.
        _ => return Ok(FAILURE),
    };
    let mut handles = handles.map(|token| sys::adopt(&token.to_string_lossy()));
    let mut next = || handles.next().unwrap_or(Err(io::ErrorKind::InvalidInput.into()));
    let (orders, notices) = (next()?, next()?);
    let (requests, replies, output) =
        (sys::convert(next()?), sys::convert(next()?), sys::convert(next()?));
    let (sender, answers) = mpsc::channel();
    let main_thread = Mutex::new(Some(Pipes { requests, replies, output }));
    let host =
        HOST.get_or_init(|| ThinBinary { orders, answers: Mutex::new(answers), main_thread });
    host.order(&Order::Hello);
    sys::ignore_stops()?;

    let mut inbox = Inbox::default();
    let first = inbox.wait(&notices)?;
    let listen = move || {
        sys::leave_signals_to_others();
        while let Ok(Some(notice)) = inbox.wait(&notices) {
            match notice {
                Notice::Signals(numbers) => {
                    RELAY.get().iter().for_each(|relay| relay.deliver(&numbers))
                }
                answer => drop(sender.send(answer)),
            }
        }
        // The test binary has died. Exit too, as an engine linked into it would; the workers then
        // follow.
        sys::exit_at_once(FAILURE)
    };
    std::thread::Builder::new().name("hwtest-host".into()).spawn(listen)?;
    Ok(match first {
        Some(Notice::Run(greeting)) => hwtest_engine::supervise(host, *greeting),
        Some(Notice::Ask(query)) => {
            host.order(&Order::Tell(hwtest_engine::answer(host, query)));
            SUCCESS
        }
        _ => FAILURE,
    })
}

impl ThinBinary {
    fn order(&self, order: &Order) {
        // Ignore errors: if the binary has gone, this process is about to end.
        let _ = (&self.orders).write_all(&framed(order));
    }

    /// Sends an order to the binary, and waits for the answer.
    fn call(&self, order: &Order) -> Option<Notice> {
        let answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        self.order(order);
        answers.recv().ok()
    }
}

impl Host for ThinBinary {
    fn catch(&self, which: Catch) -> io::Result<Signals> {
        let suspend = || drop(HOST.wait().call(&Order::Suspend));
        let (signals, relay) = Signals::relayed(which, suspend)?;
        RELAY.get_or_init(|| relay);
        self.call(&Order::Catch(which));
        Ok(signals)
    }

    fn adopt_orphans(&self) -> Orphans {
        self.order(&Order::AdoptOrphans);
        Orphans::adopt()
    }

    fn restart(&self, restart: Restart) -> io::Error {
        self.order(&Order::Restart(restart));
        sys::exit_at_once(SUCCESS)
    }

    fn lend_main_thread(
        &self,
        supervise: Box<dyn FnOnce(Pipes) -> u8 + Send + '_>,
    ) -> io::Result<u8> {
        let pipes = self.main_thread.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.order(&Order::LendMainThread);
        Ok(supervise(pipes.expect("a run borrows the main thread once")))
    }

    fn probe(&self, question: &Question) -> Result<Answer, String> {
        match self.call(&Order::Probe(question.clone())) {
            Some(Notice::Probed(answer)) => answer,
            _ => Err("the test binary gave no answer".into()),
        }
    }
}
