//! A child process for work that users' bytes could make crash, spin or grow: a Lua script, or a Parquet file.
//!
//! A gateway starts its own binary with [`command`]. That process calls [`enter`] before it looks at its input, and can
//! then only compute and use its two pipes. This holds even if the input finds a fault in a library that is written in C.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The libraries' own copies of what they handle are outside what the work itself counts.
const PROCESS_MEMORY_FACTOR: u64 = 2;
const BASE_MEMORY_BYTES: u64 = 32 << 20;
/// A busy child leaves the gateway the processor.
const NICENESS: i32 = 5;
/// The allocator must start no thread, which the confinement could catch half started, and must give back the addresses
/// that it frees, which count toward the limit.
const ALLOCATOR: (&str, &str) = ("_RJEM_MALLOC_CONF", "background_thread:false,narenas:1,retain:false");

/// This very binary, even if an upgrade has replaced its file, with one argument and none of the gateway's variables.
pub fn command(argument: &str) -> io::Result<Command> {
    let binary = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.is_symlink());
    let mut command = Command::new(binary.map_or_else(std::env::current_exe, Ok)?);
    command.arg0("varve").arg(argument).env_clear().envs([ALLOCATOR]);
    // The binary may need it to start at all.
    command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    // In a group of its own, it can finish after a Ctrl-C, as the gateway's requests do.
    command.process_group(0);
    Ok(command)
}

pub fn enter(memory_bytes: usize) -> io::Result<()> {
    let _ = rustix::process::nice(NICENESS);
    prefer_for_killing();
    let memory = PROCESS_MEMORY_FACTOR * memory_bytes as u64 + BASE_MEMORY_BYTES;
    for (resource, most) in [(Resource::Data, memory), (Resource::Nofile, 0), (Resource::Fsize, 0), (Resource::Core, 0)]
    {
        let most = Some(getrlimit(resource).maximum.map_or(most, |hard| hard.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    filter_system_calls()
}

/// If the machine runs out of memory, the kernel then ends the child and not its gateway.
fn prefer_for_killing() {
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
}

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
fn filter_system_calls() -> io::Result<()> {
    use libc::*;
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    let memory = [SYS_brk, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap];
    let time = [SYS_clock_gettime, SYS_clock_nanosleep, SYS_gettimeofday, SYS_nanosleep, SYS_restart_syscall];
    let signals = [SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack];
    let others = [SYS_read, SYS_write, SYS_writev, SYS_futex, SYS_sched_yield, SYS_getrandom, SYS_exit, SYS_exit_group];
    let allowed = [&memory[..], &time, &signals, &others].concat().into_iter().map(|call| (call, Vec::new()));
    let architecture = std::env::consts::ARCH.try_into().map_err(io::Error::other)?;
    let filter =
        SeccompFilter::new(allowed.collect(), SeccompAction::Errno(EPERM as u32), SeccompAction::Allow, architecture);
    let program: BpfProgram = filter.and_then(TryInto::try_into).map_err(io::Error::other)?;
    match seccompiler::apply_filter_all_threads(&program) {
        // An emulator, or a kernel that was built without it.
        Err(seccompiler::Error::Seccomp(error)) if matches!(error.raw_os_error(), Some(ENOSYS | EINVAL)) => Ok(()),
        other => other.map_err(io::Error::other),
    }
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn filter_system_calls() -> io::Result<()> {
    Ok(())
}
