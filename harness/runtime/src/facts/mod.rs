//! Probes the built-in facts that need no vendor driver, such as `os`, `ram` and `lib(...)`.
//!
//! The probes run in the test binary itself, so they see the same machine as its tests.

mod cpu;
mod error;
mod sysroot;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use self::error::{DetectError, at, invalid_content};
pub use self::sysroot::Sysroot;
use crate::environment::{setting, variable};
use crate::model::{Fact, Version};
use crate::protocol::{Answer, Question};
use crate::sys;

/// Runs a built-in probe in this process. A probe that loads a library may hang or crash.
pub fn answer(question: &Question) -> Result<Answer, String> {
    match question {
        Question::Devices(provider) => Err(format!("this build has no provider `{provider}`")),
        Question::Fact { name, argument } => Sysroot::from_environment()
            .and_then(|root| probe(name, argument.as_deref().unwrap_or_default(), &root))
            .map(Answer::Fact)
            .map_err(|error| error.to_string()),
    }
}

fn probe(name: &str, argument: &str, root: &Sysroot) -> Result<Option<Fact>, DetectError> {
    let truth = |value| Some(Fact::Bool(value));
    Ok(match name {
        "os" => Some(Fact::Text(std::env::consts::OS.into())),
        "cpu_arch" => Some(Fact::Text(std::env::consts::ARCH.into())),
        "cpus" => std::thread::available_parallelism().ok().map(|n| Fact::Number(n.get() as f64)),
        "ram" => ram(root)?.map(Fact::Size),
        "container" => truth(in_container(root)),
        "perf_events" => truth(match kernel_setting(root, "perf_event_paranoid")? {
            None => false,
            Some(level) => level <= 2 || has_capability(root, CAP_PERFMON | CAP_SYS_ADMIN)?,
        }),
        "ptrace" => truth(may_trace(root, 0)?),
        "ptrace_children" => truth(may_trace(root, 1)?),
        "oshrun" => truth(find_program("oshrun").is_some()),
        "mpi" => truth(mpi_launcher()?.is_some()),
        "mpi_impl" => mpi_implementation()?.map(|name| Fact::Text(name.into())),
        "cpu" => truth(cpu::has(root, argument)?),
        "exe" => truth(find_program(argument).is_some()),
        "version" => program_version(argument)?.map(Fact::Version),
        "lib" => truth(sys::can_load(argument)),
        "env" => variable(argument).map(Fact::Text),
        "path" => truth(root.locate(argument.as_ref()).exists()),
        _ => unreachable!("`{name}` is in the catalog, so it has a probe"),
    })
}

/// Finds the executable `name` on `PATH`. A name that contains a directory is checked as is.
pub fn find_program(name: impl AsRef<Path>) -> Option<PathBuf> {
    find_program_on(name.as_ref(), &std::env::var_os("PATH").unwrap_or_default())
}

/// Like [`find_program`], but searches `search_path` instead of `PATH`.
pub fn find_program_on(name: &Path, search_path: &OsStr) -> Option<PathBuf> {
    let directories: Vec<PathBuf> = match name.components().count() {
        1 => std::env::split_paths(search_path).collect(),
        _ => vec![PathBuf::new()],
    };
    let spellings = |path: PathBuf| {
        let mut suffixed = path.clone();
        suffixed.as_mut_os_string().push(std::env::consts::EXE_SUFFIX);
        [suffixed, path]
    };
    directories.iter().flat_map(|dir| spellings(dir.join(name))).find(|p| sys::is_executable(p))
}

/// Finds the MPI launcher: the program in `HWTEST_MPIEXEC`, or else `mpiexec` or `mpirun` on
/// `PATH`.
pub fn mpi_launcher() -> Result<Option<PathBuf>, DetectError> {
    match setting("HWTEST_MPIEXEC") {
        Some(named) => find_program(&named).map(Some).ok_or(DetectError::NoLauncher(named)),
        None => Ok(find_program("mpiexec").or_else(|| find_program("mpirun"))),
    }
}

fn mpi_implementation() -> Result<Option<&'static str>, DetectError> {
    let Some(launcher) = mpi_launcher()? else { return Ok(None) };
    let banner = output_of(&launcher, &["--version"])?;
    let marks = [
        ("Open MPI", "openmpi"),
        ("OpenRTE", "openmpi"),
        ("Intel", "intel"),
        ("HYDRA", "mpich"),
        ("slurm", "slurm"),
    ];
    Ok(Some(
        marks.iter().find(|(mark, _)| banner.contains(mark)).map_or("other", |&(_, name)| name),
    ))
}

fn program_version(name: &str) -> Result<Option<Version>, DetectError> {
    let Some(program) = find_program(name) else { return Ok(None) };
    let version = Version::find(&output_of(&program, &["--version"])?);
    version.map(Some).ok_or_else(|| DetectError::NoVersion(name.into()))
}

/// Runs a program and returns its stdout followed by its stderr. Fails if the program does.
pub fn output_of(program: &Path, arguments: &[&str]) -> Result<String, DetectError> {
    let output = Command::new(program).args(arguments).output().map_err(at(program))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() {
        return Ok(text);
    }
    let last_line = text.trim().lines().next_back().unwrap_or_default().to_owned();
    Err(DetectError::Program { program: program.into(), status: output.status, last_line })
}

/// Returns the value of the first `name: value` line in `file` whose name is in `names`.
fn field(root: &Sysroot, file: &str, names: &[&str]) -> Result<Option<String>, DetectError> {
    let text = root.read(file)?.unwrap_or_default();
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    Ok(fields.find(|(name, _)| names.contains(&name.trim())).map(|(_, value)| value.trim().into()))
}

/// Returns the machine's physical memory in bytes.
pub fn ram(root: &Sysroot) -> Result<Option<u64>, DetectError> {
    let total = field(root, "proc/meminfo", &["MemTotal"])?;
    let kib = total.and_then(|total| total.trim_end_matches(" kB").parse::<u64>().ok());
    Ok(kib.map(|kib| kib << 10).or_else(sys::memory))
}

fn kernel_setting(root: &Sysroot, name: &str) -> Result<Option<i32>, DetectError> {
    let file = format!("proc/sys/kernel/{name}");
    root.read(&file)?
        .map(|text| text.parse().map_err(invalid_content(&root.path(&file))))
        .transpose()
}

/// Returns whether this process may use `ptrace`. If Yama's `ptrace_scope` is above `most_scope`,
/// tracing needs `CAP_SYS_PTRACE`, and scope 3 forbids it altogether.
fn may_trace(root: &Sysroot, most_scope: i32) -> Result<bool, DetectError> {
    Ok(match kernel_setting(root, "yama/ptrace_scope")? {
        None => std::env::consts::OS == "linux",
        Some(scope) => scope <= most_scope || (scope < 3 && has_capability(root, CAP_SYS_PTRACE)?),
    })
}

const CAP_SYS_PTRACE: u64 = 1 << 19;
const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;

/// Returns whether this process has any capability in the bit mask `any_of`. Being root is not
/// enough: in a container, root usually lacks the capabilities that we ask about.
fn has_capability(root: &Sysroot, any_of: u64) -> Result<bool, DetectError> {
    let effective = field(root, "proc/self/status", &["CapEff"])?;
    Ok(effective
        .and_then(|it| u64::from_str_radix(&it, 16).ok())
        .is_some_and(|it| it & any_of != 0))
}

fn in_container(root: &Sysroot) -> bool {
    let files = [".dockerenv", "run/.containerenv", ".singularity.d"];
    let variables = ["container", "KUBERNETES_SERVICE_HOST", "APPTAINER_CONTAINER"];
    let groups = root.read("proc/1/cgroup").ok().flatten().unwrap_or_default();
    files.iter().any(|file| root.path(file).exists())
        || variables.iter().any(|name| setting(name).is_some())
        || ["docker", "kubepods", "lxc", "libpod"].iter().any(|mark| groups.contains(mark))
}
