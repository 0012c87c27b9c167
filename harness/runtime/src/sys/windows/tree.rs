//! Starts and kills process trees, by putting each child in a job object. The processes in a job
//! die when its last handle closes, which also happens if we are killed.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle, RawHandle};
use std::os::windows::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    ERROR_NO_SYSTEM_RESOURCES, ERROR_TOO_MANY_OPEN_FILES, INVALID_HANDLE_VALUE,
};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED, GetCurrentProcess, OpenThread, ResumeThread,
    THREAD_SUSPEND_RESUME,
};

use super::pipes::keep_across_exec;
use super::{Handle, checked};
use crate::sys::Grouping;

const KILLED: u32 = 101;

/// A job object that kills its processes when it is dropped.
struct JobObject(OwnedHandle);

impl JobObject {
    fn around(process: RawHandle) -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        // SAFETY: the new handle is checked and then owned; the structure comes with its size.
        unsafe {
            let raw = CreateJobObjectW(null(), null());
            checked((!raw.is_null()).into())?;
            let job = Self(OwnedHandle::from_raw_handle(raw));
            let size = size_of_val(&limits) as u32;
            checked(SetInformationJobObject(
                raw,
                JobObjectExtendedLimitInformation,
                (&raw const limits).cast(),
                size,
            ))?;
            checked(AssignProcessToJobObject(raw, process)).map(|()| job)
        }
    }

    fn kill(&self) {
        // SAFETY: the handle is ours.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED) };
    }

    fn processes(&self) -> u32 {
        let mut info = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (class, size) = (JobObjectBasicAccountingInformation, size_of_val(&info) as u32);
        // SAFETY: the handle is ours, and the structure comes with its size.
        unsafe {
            QueryInformationJobObject(
                self.0.as_raw_handle(),
                class,
                (&raw mut info).cast(),
                size,
                null_mut(),
            )
        };
        info.ActiveProcesses
    }
}

/// Resumes a child that was created suspended. The standard library does not expose the handle of
/// the child's thread, so this finds the thread in a snapshot.
fn resume(child: &Child) -> io::Result<()> {
    let mut entry =
        THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    // SAFETY: each new handle is checked and then owned, and the entry holds its own size.
    unsafe {
        let raw = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
        checked((raw != INVALID_HANDLE_VALUE).into())?;
        let _threads = OwnedHandle::from_raw_handle(raw);
        checked(Thread32First(raw, &mut entry))?;
        while entry.th32OwnerProcessID != child.id() {
            checked(Thread32Next(raw, &mut entry))?;
        }
        let raw = OpenThread(THREAD_SUSPEND_RESUME, 0, entry.th32ThreadID);
        checked((!raw.is_null()).into())?;
        let _thread = OwnedHandle::from_raw_handle(raw);
        checked((ResumeThread(raw) != u32::MAX).into())
    }
}

/// A child and its descendants. Dropping it kills them.
pub struct Tree {
    child: Child,
    job: JobObject,
}

impl Tree {
    pub fn spawn(
        command: &mut Command,
        inherit: &[Handle],
        grouping: Grouping,
    ) -> io::Result<Self> {
        // Spawn one child at a time: a child inherits every handle that is inheritable at that
        // moment.
        static SPAWNING: Mutex<()> = Mutex::new(());
        let _alone = SPAWNING.lock().unwrap_or_else(PoisonError::into_inner);
        // Start the child suspended, so that it is in its job before it can start any process.
        let group = if grouping == Grouping::Own { CREATE_NEW_PROCESS_GROUP } else { 0 };
        command.creation_flags(group | CREATE_SUSPENDED);
        inherit.iter().try_for_each(|&handle| keep_across_exec(handle, true))?;
        let child = command.spawn();
        inherit.iter().try_for_each(|&handle| keep_across_exec(handle, false))?;
        let mut child = child?;
        match JobObject::around(child.as_raw_handle()).and_then(|job| resume(&child).map(|()| job))
        {
            Ok(job) => Ok(Self { child, job }),
            Err(error) => child.kill().and(Err(error)),
        }
    }

    /// Returns the child's exit status if it has exited, and then kills the rest of its job.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?.inspect(|_| self.job.kill()))
    }

    /// Kills the tree, since Windows has no way to ask a tree of console programs to exit.
    pub fn terminate(&self) {
        self.job.kill();
    }

    pub fn shut_down(mut self, _grace: Duration) -> ExitStatus {
        self.job.kill();
        self.child.wait().unwrap_or(ExitStatus::from_raw(KILLED))
    }

    pub fn kill(&self) {
        self.job.kill();
    }

    pub fn pause(&self) {}

    pub fn resume(&self) {}
}

/// The job object that contains this process and all its descendants.
static OWN_JOB: OnceLock<Option<JobObject>> = OnceLock::new();

/// The processes that our children leave behind. Jobs end them, so there is nothing to sweep.
pub struct Orphans;

impl Orphans {
    pub fn adopt() -> Self {
        // SAFETY: the call takes nothing, and its handle needs no closing.
        OWN_JOB.get_or_init(|| JobObject::around(unsafe { GetCurrentProcess() }).ok());
        Self
    }

    pub fn leave() -> Self {
        Self
    }

    pub fn sweep(&mut self) {}
}

pub(super) fn has_descendants() -> bool {
    OWN_JOB.get().and_then(Option::as_ref).is_some_and(|job| job.processes() > 1)
}

/// Kills this process and all its descendants. A worker calls this when its supervisor is gone.
pub fn die_with_descendants() -> ! {
    OWN_JOB.get().into_iter().flatten().for_each(JobObject::kill);
    std::process::abort()
}

/// Emulates `exec`: runs `command`, and exits with its exit code. Returns only on failure.
pub fn replace_process(command: &mut Command) -> io::Error {
    match command.status() {
        Ok(status) => {
            crate::sys::allow_exit();
            std::process::exit(status.code().unwrap_or(KILLED as i32))
        }
        Err(error) => error,
    }
}

/// Returns whether a spawn failed for lack of handles or memory.
pub fn is_shortage(error: &io::Error) -> bool {
    let code = crate::sys::error_code(error).unwrap_or_default() as u32;
    error.kind() == io::ErrorKind::OutOfMemory
        || [ERROR_TOO_MANY_OPEN_FILES, ERROR_NO_SYSTEM_RESOURCES].contains(&code)
}

/// Does nothing: each [`Tree`] is a job object, which Windows kills when this process ends.
pub fn kill_descendants_on_stop(_: fn(&str) -> !) -> io::Result<()> {
    Ok(())
}
