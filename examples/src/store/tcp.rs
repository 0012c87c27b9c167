//! A store behind a server on loopback. Each request and each answer is a line of JSON.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use super::{Queues, Store};

pub struct TcpStore {
    server: BufReader<TcpStream>,
}

#[derive(Default)]
struct State {
    values: HashMap<String, String>,
    queues: HashMap<String, VecDeque<String>>,
}

/// An operation, a key, an expected value and a new one.
type Request = (String, String, Option<String>, String);

impl State {
    fn answer(&mut self, (operation, key, expected, value): Request) -> Option<String> {
        match operation.as_str() {
            "get" => self.values.get(&key).cloned(),
            "swap" if self.values.get(&key) == expected.as_ref() => {
                self.values.insert(key, value.clone());
                Some(value)
            }
            "push" => {
                self.queues.entry(key).or_default().push_back(value);
                None
            }
            "pop" => self.queues.get_mut(&key)?.pop_front(),
            _ => None,
        }
    }
}

fn serve(mut client: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    for line in BufReader::new(client).lines() {
        let request = serde_json::from_str(&line?)?;
        let answer = state.lock().expect("no client's thread panics").answer(request);
        client.write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
    }
    Ok(())
}

impl TcpStore {
    fn at(address: SocketAddr) -> io::Result<Self> {
        Ok(Self { server: BufReader::new(TcpStream::connect(address)?) })
    }

    fn ask(&mut self, request: (&str, &str, Option<&str>, &str)) -> io::Result<Option<String>> {
        self.server.get_mut().write_all((serde_json::to_string(&request)? + "\n").as_bytes())?;
        let mut line = String::new();
        self.server.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

impl Store for TcpStore {
    fn create(_: &Path) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let state = Arc::new(Mutex::new(State::default()));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = Arc::clone(&state);
                thread::spawn(move || serve(&client, &state));
            }
        });
        Self::at(address)
    }

    fn connect(&self) -> io::Result<Self> {
        Self::at(self.server.get_ref().peer_addr()?)
    }

    fn get(&mut self, key: &str) -> io::Result<Option<String>> {
        self.ask(("get", key, None, ""))
    }

    fn compare_and_set(
        &mut self,
        key: &str,
        expected: Option<&str>,
        value: &str,
    ) -> io::Result<bool> {
        Ok(self.ask(("swap", key, expected, value))?.is_some())
    }

    fn queues(&mut self) -> Option<&mut dyn Queues> {
        Some(self)
    }
}

impl Queues for TcpStore {
    fn push(&mut self, queue: &str, value: &str) -> io::Result<()> {
        self.ask(("push", queue, None, value)).map(drop)
    }

    fn pop(&mut self, queue: &str) -> io::Result<Option<String>> {
        self.ask(("pop", queue, None, ""))
    }
}
