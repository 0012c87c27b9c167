//! The directory in which all runs on a machine publish their claims. Each claim is a file, and is
//! valid only while its owner holds a lock on that file, so a crash frees everything.
//!
//! Other users write here too. So we follow no symbolic link, and make our files writable for all,
//! since some file systems allow an exclusive lock only to a writer.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use super::rules::{Claim, Id};
use crate::{json, sys};

/// A waiter that has not tried again for this long has been suspended, and loses its place.
const STALE: Duration = Duration::from_secs(5);
/// How long to wait for [`Directory`]'s mutex between processes. Another run holds that mutex for a
/// fraction of a millisecond, unless the run is suspended.
const TURN_PATIENCE: Duration = Duration::from_millis(100);

/// The file extension of a plain lease, which has no locks or devices. Most leases are plain, and
/// the extension lets other runs skip reading them.
const PLAIN: &str = "plain";
const LEASE: &str = "lease";
const WAIT: &str = "wait";

pub(super) struct Directory {
    pub(super) path: PathBuf,
    /// The turn file, a mutex between processes: only the process that has locked it may grant
    /// leases and publish claims.
    turn: Option<File>,
}

/// One of this run's claims, with the locked file that keeps it valid.
pub(super) struct Published {
    pub(super) claim: Claim,
    pub(super) file: File,
}

impl Directory {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, turn: None }
    }

    /// Runs `work` while holding the turn file's lock. Returns `None` if the lock stays busy.
    ///
    /// Any of `ours` whose file has been deleted is published again first.
    pub(super) fn in_turn<'a, T>(
        &mut self,
        ours: impl Iterator<Item = &'a mut Published>,
        work: impl FnOnce(&Self) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let turn = match self.turn.take().filter(sys::has_name) {
            Some(turn) => turn,
            None => self.open_turn()?,
        };
        let turn = self.turn.insert(turn);
        let start = Instant::now();
        while !try_lock(turn)? {
            if start.elapsed() > TURN_PATIENCE {
                return Ok(None);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        let result = self.restore(ours).and_then(|()| work(self)).map(Some);
        // If unlocking fails, as it always does under Wine, closing the file releases the lock.
        self.turn.take_if(|turn| turn.unlock().is_err());
        result
    }

    fn open_turn(&self) -> io::Result<File> {
        if !self.path.exists() {
            fs::create_dir_all(&self.path)?;
            // This fails if another user's run created the directory first. That run has then set
            // the permissions.
            let _ = sys::open_to_all(&self.path);
        }
        let path = self.path.join("turn");
        match sys::create_shared(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => sys::open_shared(&path),
            created => created,
        }
    }

    fn restore<'a>(&self, ours: impl Iterator<Item = &'a mut Published>) -> io::Result<()> {
        for published in ours.filter(|published| !sys::has_name(&published.file)) {
            *published = self.publish(published.claim.clone())?;
        }
        Ok(())
    }

    /// Whether the directory, or one of these claims, has been removed.
    pub(super) fn has_lost<'a>(&self, mut ours: impl Iterator<Item = &'a Published>) -> bool {
        self.turn.as_ref().is_some_and(|turn| !sys::has_name(turn))
            || ours.any(|it| !sys::has_name(&it.file))
    }

    fn path_of(&self, id: &Id, extension: &str) -> PathBuf {
        self.path.join(format!("{}.{extension}", id.0))
    }

    fn path_of_claim(&self, claim: &Claim) -> PathBuf {
        let extension = match claim.waiting_since {
            Some(_) => WAIT,
            None if claim.is_plain() => PLAIN,
            None => LEASE,
        };
        self.path_of(&claim.id, extension)
    }

    /// Writes the claim's file, and locks it.
    pub(super) fn publish(&self, claim: Claim) -> io::Result<Published> {
        let path = self.path_of_claim(&claim);
        let mut file = sys::create_shared(&path)?;
        // Take a shared lock, since on Windows nobody could read a file that is locked exclusively.
        let written =
            file.write_all(json::text(&claim)?.as_bytes()).and_then(|()| file.lock_shared());
        written.inspect_err(|_| _ = fs::remove_file(&path))?;
        Ok(Published { claim, file })
    }

    /// Ends the claim, even if a stray process has inherited its file and still has it open.
    pub(super) fn withdraw(&self, Published { claim, file }: Published) {
        // If the file cannot be removed, unlocking it is enough to end the claim.
        let _ = fs::remove_file(self.path_of_claim(&claim));
        let _ = file.unlock();
    }

    /// Reads the live claims of other runs.
    ///
    /// Plain leases matter only to a test that runs alone, so they are read only with `with_plain`,
    /// or if any claim is waiting. With `tidy`, dead plain leases are removed even when they are
    /// not read.
    pub(super) fn others(
        &self,
        is_ours: impl Fn(&Id) -> bool,
        with_plain: bool,
        tidy: bool,
    ) -> io::Result<Vec<Claim>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let name = entry?.file_name();
            let Some((id, extension)) = name.to_str().and_then(|name| name.rsplit_once('.')) else {
                continue;
            };
            let known = [PLAIN, LEASE, WAIT].into_iter().find(|&known| known == extension);
            files.extend(
                known.map(|extension| (Id(id.into()), extension)).filter(|(id, _)| !is_ours(id)),
            );
        }
        let with_plain = with_plain || files.iter().any(|&(_, extension)| extension == WAIT);
        let mut claims = Vec::new();
        for (id, extension) in files {
            let is_wanted = with_plain || extension != PLAIN;
            if (is_wanted || tidy)
                && let Some(file) = self.open_live(&id, extension)?
                && is_wanted
                && (extension != WAIT || is_fresh(&file))
            {
                let mut text = String::new();
                file.take(1 << 20).read_to_string(&mut text)?;
                claims.push(Claim { id, ..json::parse(&text)? });
            }
        }
        Ok(claims)
    }

    /// Opens a claim's file if its owner still holds the lock. Otherwise removes the file.
    fn open_live(&self, id: &Id, extension: &str) -> io::Result<Option<File>> {
        let path = self.path_of(id, extension);
        let file = match sys::open_shared(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        if !try_lock(&file)? {
            return Ok(Some(file));
        }
        // Another user's file cannot be removed, which does no harm.
        let _ = fs::remove_file(path);
        Ok(None)
    }

    /// Opens a claim's file. Taking an exclusive lock on it blocks until the claim ends.
    pub(super) fn open(&self, id: &Id) -> Option<File> {
        [PLAIN, LEASE, WAIT]
            .iter()
            .find_map(|extension| sys::open_shared(&self.path_of(id, extension)).ok())
    }
}

impl Published {
    /// Updates the file's modification time, to show that the waiter is still trying.
    pub(super) fn refresh(&self) -> io::Result<()> {
        self.file.set_modified(SystemTime::now())
    }
}

fn is_fresh(file: &File) -> bool {
    let age =
        file.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
    age.is_none_or(|age| age < STALE)
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
