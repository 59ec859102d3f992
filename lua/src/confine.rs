//! What holds even if a script finds a fault in the interpreter, which is written in C.

use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The libraries' own copies of what a script handles are outside Lua's heap.
const PROCESS_MEMORY_FACTOR: u64 = 2;
const BASE_MEMORY_BYTES: u64 = 32 << 20;
/// A busy script leaves the gateway the processor.
const NICENESS: i32 = 5;

pub fn process(memory_bytes: usize) -> io::Result<()> {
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

/// If the machine runs out of memory, the kernel then ends a script and not its gateway.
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
