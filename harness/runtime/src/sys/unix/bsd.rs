//! The macOS counterpart of `linux.rs`. macOS has neither `/proc` nor subreapers.

use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::sync::atomic::AtomicPtr;

use libc::pid_t;

/// Does nothing. Without subreapers, a descendant escapes us once it has lost its parent and left
/// its process group.
pub(super) fn become_subreaper() {}

/// Never created: macOS gives us no other process's orphans, so our descendants need no mark.
pub(super) enum Mark {}

impl Mark {
    pub(super) fn set() -> Option<Self> {
        None
    }

    pub(super) fn is_on(&self, _: pid_t) -> bool {
        match *self {}
    }
}

pub(super) fn children(pid: pid_t) -> Vec<pid_t> {
    let mut pids: Vec<pid_t> = vec![0; 4096];
    let size = size_of_val(pids.as_slice()) as libc::c_int;
    // SAFETY: the buffer holds `size` bytes.
    unsafe { libc::proc_listchildpids(pid, pids.as_mut_ptr().cast(), size) };
    pids.retain(|&pid| pid > 0);
    pids
}

pub fn own_image() -> Option<PathBuf> {
    None
}

/// Returns nothing, since tools such as valgrind are not detected on macOS.
pub fn real_arguments() -> Vec<std::ffi::OsString> {
    Vec::new()
}

pub(super) fn environ() -> &'static AtomicPtr<*mut libc::c_char> {
    // SAFETY: this is the address of the C library's own pointer, which a program may replace.
    unsafe { AtomicPtr::from_ptr(libc::_NSGetEnviron()) }
}

pub(super) fn c_stdout() -> *mut libc::FILE {
    unsafe extern "C" {
        static mut __stdoutp: *mut libc::FILE;
    }
    // SAFETY: a plain read of a pointer that the C library always defines.
    unsafe { __stdoutp }
}

pub fn debugger_attached() -> bool {
    const PROC_FLAG_TRACED: u32 = 2;
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    // SAFETY: the buffer holds `size` bytes, and all zeros is a valid value if the call fails.
    let info = unsafe {
        libc::proc_pidinfo(
            libc::getpid(),
            libc::PROC_PIDTBSDINFO,
            0,
            info.as_mut_ptr().cast(),
            size,
        );
        info.assume_init()
    };
    info.pbi_flags & PROC_FLAG_TRACED != 0
}

/// Returns the executable paths of our parent, its parent and so on, without their arguments.
pub fn ancestors() -> impl Iterator<Item = Vec<String>> {
    let parent = |&pid: &pid_t| {
        let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
        let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
        // SAFETY: the buffer holds `size` bytes, and all zeros is a valid value if the call fails.
        let info = unsafe {
            libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, info.as_mut_ptr().cast(), size);
            info.assume_init()
        };
        Some(info.pbi_ppid as pid_t).filter(|&parent| parent > 1)
    };
    std::iter::successors(parent(&(std::process::id() as pid_t)), parent).map_while(|pid| {
        let mut path = vec![0u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
        // SAFETY: the buffer holds as many bytes as we say.
        let length =
            unsafe { libc::proc_pidpath(pid, path.as_mut_ptr().cast(), path.len() as u32) };
        Some(vec![String::from_utf8_lossy(path.get(..usize::try_from(length).ok()?)?).into_owned()])
    })
}

/// Returns `None`, since other processes' environments are not read on macOS.
pub fn ancestors_variable(_: &str) -> Option<String> {
    None
}

/// Returns the chip's name, such as `Apple M2`, or `None` if this is not Apple silicon.
pub fn apple_chip() -> Option<String> {
    let mut name = [0u8; 128];
    let mut length = name.len();
    // SAFETY: the buffer holds `length` bytes, and no new value is set.
    let status = unsafe {
        let key = c"machdep.cpu.brand_string".as_ptr();
        libc::sysctlbyname(key, name.as_mut_ptr().cast(), &mut length, std::ptr::null_mut(), 0)
    };
    let name = std::ffi::CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy();
    (status == 0 && name.starts_with("Apple")).then(|| name.into_owned())
}
