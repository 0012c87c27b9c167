//! The directory in which the runs of one machine publish their claims: a file for each, which
//! counts for as long as its owner keeps it locked. So a crash frees everything.
//!
//! Other users write here too. We follow no link, and make our files writable for all, since on
//! some file systems only a writer can take an exclusive lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use super::rules::{Claim, Id};
use crate::{json, sys};

/// A waiter that has not tried again for this long has been suspended, and loses its place.
const STALE: Duration = Duration::from_secs(5);
/// Others have the turn for a fraction of a millisecond, unless they are suspended.
const TURN_PATIENCE: Duration = Duration::from_millis(100);

/// The extensions of claims' files. Most are plain leases, which few others need to read.
const PLAIN: &str = "plain";
const LEASE: &str = "lease";
const WAIT: &str = "wait";

pub(super) struct Directory {
    pub(super) path: PathBuf,
    /// The turn file: only the process that has locked it may grant leases and publish claims.
    turn: Option<File>,
}

/// One of our own claims.
pub(super) struct Published {
    pub(super) claim: Claim,
    pub(super) file: File,
}

impl Directory {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, turn: None }
    }

    /// Runs `work` while no other process decides. Gives `None` if it cannot have that now.
    ///
    /// If the directory has been removed, `ours` are published again first.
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
        // Closing the file ends the turn too. Under Wine, unlocking always gives an error.
        self.turn.take_if(|turn| turn.unlock().is_err());
        result
    }

    fn open_turn(&self) -> io::Result<File> {
        if !self.path.exists() {
            fs::create_dir_all(&self.path)?;
            // This fails if another user's run was quicker, and then that one has done it.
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

    pub(super) fn publish(&self, claim: Claim) -> io::Result<Published> {
        let path = self.path_of_claim(&claim);
        let mut file = sys::create_shared(&path)?;
        // Shared, since on Windows nobody could read a file that is locked exclusively.
        let written =
            file.write_all(json::text(&claim)?.as_bytes()).and_then(|()| file.lock_shared());
        written.inspect_err(|_| _ = fs::remove_file(&path))?;
        Ok(Published { claim, file })
    }

    /// Ends the claim, even if a process that we have lost sight of still has its file open.
    pub(super) fn withdraw(&self, Published { claim, file }: Published) {
        // A file that stays is not locked, and so counts for nothing.
        let _ = fs::remove_file(self.path_of_claim(&claim));
        let _ = file.unlock();
    }

    /// The live claims that are not `ours`. Plain leases matter only to a test that runs alone, so
    /// they are read only `with_plain`, or if anyone waits. With `tidy`, dead ones go all the same.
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

    /// Removes the file if its owner has gone.
    fn open_live(&self, id: &Id, extension: &str) -> io::Result<Option<File>> {
        let path = self.path_of(id, extension);
        let file = match sys::open_shared(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        if !try_lock(&file)? {
            return Ok(Some(file));
        }
        // Another user's cannot be removed.
        let _ = fs::remove_file(path);
        Ok(None)
    }

    /// A claim's file. Locking it waits for the end of the claim.
    pub(super) fn open(&self, id: &Id) -> Option<File> {
        [PLAIN, LEASE, WAIT]
            .iter()
            .find_map(|extension| sys::open_shared(&self.path_of(id, extension)).ok())
    }
}

impl Published {
    /// Shows that a waiter is still there.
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
