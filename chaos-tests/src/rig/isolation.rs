//! The harness runs itself again as the first process of new network, mount and PID namespaces. When that process
//! ends, for whatever reason, the kernel takes every server, link and mount with it: there is no clean-up to miss.

use std::ffi::OsStr;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};

use super::tool;

/// Holds the namespaces that the harness came from, which it must have left.
const OUTER_NAMESPACES: &str = "VARVE_CHAOS_OUTER_NAMESPACES";
const SCRATCH: &str = "/run/varve-chaos";
/// Disk images are sparse, so this is a bound and not a cost.
const SCRATCH_MIB: u32 = 4096;

/// Proof of being inside. Whatever touches the network or mounts asks for it.
pub struct Isolated(());

/// Runs this program with `arguments`, inside.
pub fn run_inside(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<ExitStatus> {
    ensure!(rustix::process::geteuid().is_root(), "the chaos tests need root, for network namespaces and loop devices");
    let mut child = Command::new("unshare")
        .args(["--net", "--mount", "--propagation=private", "--pid", "--fork", "--mount-proc", "--kill-child"])
        .arg(std::env::current_exe()?)
        .args(arguments)
        .env(OUTER_NAMESPACES, namespaces()?.join(" "))
        .stdin(Stdio::piped())
        .spawn()
        .context("cannot run unshare")?;
    // `wait` would close it.
    let _lifeline = child.stdin.take();
    Ok(child.wait()?)
}

fn namespaces() -> Result<Vec<String>> {
    let id = |kind| Ok(std::fs::read_link(format!("/proc/self/ns/{kind}"))?.display().to_string());
    ["net", "mnt", "pid"].into_iter().map(id).collect()
}

fn has_left(outer: &str, own: &[String]) -> bool {
    let outer: Vec<_> = outer.split(' ').collect();
    outer.len() == own.len() && outer.iter().zip(own).all(|(outer, own)| outer != own)
}

impl Isolated {
    /// `None` unless `run_inside` started this process.
    pub async fn enter() -> Result<Option<Self>> {
        let Ok(outer) = std::env::var(OUTER_NAMESPACES) else { return Ok(None) };
        ensure!(
            std::process::id() == 1 && has_left(&outer, &namespaces()?),
            "{OUTER_NAMESPACES} is set, but this process has no namespaces of its own"
        );
        // The first process of a namespace is deaf to Ctrl-C. Its input ends when the outer process does.
        std::thread::spawn(|| {
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            std::process::exit(1);
        });
        std::fs::create_dir_all(SCRATCH)?;
        tool::run("mount", &["-t", "tmpfs", "-o", &format!("size={SCRATCH_MIB}m"), "scratch", SCRATCH]).await?;
        // libfaketime leaves files here when it is killed, named by process ids that every run uses again.
        tool::run("mount", &["-t", "tmpfs", "-o", "size=64m", "shm", "/dev/shm"]).await?;
        Ok(Some(Self(())))
    }

    /// A path in memory that no other run can see.
    pub fn scratch(&self, name: &str) -> String {
        format!("{SCRATCH}/{name}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_namespace_must_be_new() {
        let own = ["net:[1]", "mnt:[2]", "pid:[3]"].map(String::from);
        assert!(has_left("net:[4] mnt:[5] pid:[6]", &own));
        assert!(!has_left("net:[4] mnt:[2] pid:[6]", &own));
        assert!(!has_left("", &own));
    }
}
