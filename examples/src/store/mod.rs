//! A key-value store like those that distributed jobs use for rendezvous, with a file back end and
//! a TCP back end.

mod file;
mod tcp;

use std::io;
use std::path::Path;

pub use self::file::FileStore;
pub use self::tcp::TcpStore;

pub trait Store: Sized + Send {
    /// Creates an empty store, which may keep files in `directory`.
    fn create(directory: &Path) -> io::Result<Self>;

    /// Connects another client to the same store.
    fn connect(&self) -> io::Result<Self>;

    fn get(&mut self, key: &str) -> io::Result<Option<String>>;

    /// Atomically stores `value` if the key's current value is `expected`. Returns whether it did.
    fn compare_and_set(
        &mut self,
        key: &str,
        expected: Option<&str>,
        value: &str,
    ) -> io::Result<bool>;

    fn set(&mut self, key: &str, value: &str) -> io::Result<()> {
        self.update(key, |_| Ok(value.to_owned())).map(drop)
    }

    /// Adds `amount` to a counter, and returns the new value.
    fn add(&mut self, key: &str, amount: i64) -> io::Result<i64> {
        let number = |text: &str| text.parse::<i64>().map_err(io::Error::other);
        number(&self.update(key, |old| Ok((old.map_or(Ok(0), number)? + amount).to_string()))?)
    }

    fn update(
        &mut self,
        key: &str,
        change: impl Fn(Option<&str>) -> io::Result<String>,
    ) -> io::Result<String> {
        loop {
            let old = self.get(key)?;
            let new = change(old.as_deref())?;
            if self.compare_and_set(key, old.as_deref(), &new)? {
                return Ok(new);
            }
        }
    }

    /// Returns the store's queues, or `None` if the back end has none.
    fn queues(&mut self) -> Option<&mut dyn Queues> {
        None
    }
}

pub trait Queues {
    fn push(&mut self, queue: &str, value: &str) -> io::Result<()>;

    fn pop(&mut self, queue: &str) -> io::Result<Option<String>>;
}
