//! A server that is started and ended many times, and whose log is read as it is written.
//!
//! An exit that nobody asked for, a panic and an error line are all findings, unless a fault has excused them.

use std::fs::File;
use std::io::{BufRead, BufReader, PipeReader, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::findings::{Check, Findings};
use crate::time::{Stopwatch, within};

/// Longer than a gateway's `--shutdown-timeout`.
const EXIT_TIMEOUT: Duration = Duration::from_secs(40);
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Process(Arc<Shared>);

struct Shared {
    name: String,
    stopwatch: Stopwatch,
    findings: Findings,
    log: Mutex<File>,
    life: Mutex<Life>,
    watches: Mutex<Vec<Arc<Mutex<Watching>>>>,
}

#[derive(Default)]
struct Life {
    /// Until it is reaped, so its id cannot be another's.
    child: Option<Child>,
    reader: Option<JoinHandle<()>>,
    /// The signal that it was told to end with.
    ending: Option<Signal>,
    excused: bool,
}

impl Process {
    pub fn new(name: String, logs: &Path, stopwatch: Stopwatch, findings: Findings) -> Result<Self> {
        let log = Mutex::new(File::create(logs.join(format!("{name}.log")))?);
        Ok(Self(Arc::new(Shared { name, stopwatch, findings, log, life: Mutex::default(), watches: Mutex::default() })))
    }

    pub fn start(&self, mut command: Command) -> Result<()> {
        ensure!(!self.is_running(), "{} is already running", self.0.name);
        let (output, input) = std::io::pipe()?;
        self.note("-- start");
        let mut life = self.0.life.lock();
        let child = command.stdout(input.try_clone()?).stderr(input).spawn();
        life.child = Some(child.with_context(|| format!("cannot start {}", self.0.name))?);
        life.ending = None;
        // A thread of its own, so that a trap springs within microseconds.
        let process = self.clone();
        life.reader = Some(std::thread::spawn(move || process.read(output)));
        Ok(())
    }

    fn read(&self, output: PipeReader) {
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            self.0.watches.lock().retain(|watching| watching.lock().see(&line, self));
            self.note(&line);
            if line.contains("panicked at") || (line.contains(" ERROR ") && !self.0.life.lock().excused) {
                self.0.findings.violation(Check::Processes, format!("{} logged: {line}", self.0.name));
            }
        }
    }

    /// Lines get the run's own time, because the server's clock may be skewed.
    fn note(&self, line: &str) {
        let line = format!("{:9.3} {line}\n", self.0.stopwatch.now_s());
        if let Err(error) = self.0.log.lock().write_all(line.as_bytes()) {
            self.0.findings.incomplete(Check::Processes, format!("cannot save {}'s log: {error}", self.0.name));
        }
    }

    /// While excused, the server may log errors and exit with status 1. It may still not panic or crash.
    pub fn excuse(&self, excused: bool) {
        // An exit is judged by the excuse that it happened under.
        self.is_running();
        self.0.life.lock().excused = excused;
    }

    pub fn is_running(&self) -> bool {
        let mut life = self.0.life.lock();
        if let Some(Ok(Some(status))) = life.child.as_mut().map(Child::try_wait) {
            life.child = None;
            self.note(&format!("-- {status}"));
            if !is_explained(status, life.ending, life.excused) {
                let text = format!("{} ended by {:.1} s with {status}", self.0.name, self.0.stopwatch.now_s());
                self.0.findings.violation(Check::Processes, text);
            }
        }
        life.child.is_some()
    }

    fn signal(&self, signal: Signal) {
        let mut life = self.0.life.lock();
        let Some(child) = &life.child else { return };
        // It cannot fail for a child that has not been reaped.
        let _ = kill_process(Pid::from_child(child), signal);
        if signal == Signal::KILL || signal == Signal::TERM {
            life.ending = Some(signal);
        }
    }

    pub async fn kill(&self) -> Result<()> {
        self.end(Signal::KILL).await
    }

    pub async fn terminate(&self) -> Result<()> {
        self.end(Signal::TERM).await
    }

    /// Returns once the process is gone and its last line has been read.
    async fn end(&self, signal: Signal) -> Result<()> {
        self.signal(signal);
        let ended = || !self.is_running() && self.0.life.lock().reader.as_ref().is_none_or(JoinHandle::is_finished);
        ensure!(within(EXIT_TIMEOUT, ended).await, "{} did not end within {EXIT_TIMEOUT:?}", self.0.name);
        Ok(())
    }

    /// Returns once every thread has stopped.
    pub async fn pause(&self) -> Result<()> {
        self.signal(Signal::STOP);
        self.note("-- pause");
        let threads = self.proc_path("task")?;
        let stopped = || {
            let mut threads = std::fs::read_dir(&threads).into_iter().flatten().flatten();
            threads.all(|thread| {
                std::fs::read_to_string(thread.path().join("status")).is_ok_and(|status| status.contains("State:\tT"))
            })
        };
        ensure!(within(STOP_TIMEOUT, stopped).await, "{} did not stop", self.0.name);
        Ok(())
    }

    pub fn resume(&self) {
        self.note("-- resume");
        self.signal(Signal::CONT);
    }

    pub fn resident_mib(&self) -> Result<f64> {
        let status = std::fs::read_to_string(self.proc_path("status")?)?;
        let kib = status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(kib.context("the process has no VmRSS")?.parse::<f64>()? / 1024.0)
    }

    fn proc_path(&self, file: &str) -> Result<String> {
        let id = self.0.life.lock().child.as_ref().map(Child::id);
        Ok(format!("/proc/{}/{file}", id.with_context(|| format!("{} is not running", self.0.name))?))
    }

    /// Keeps the first line that is `wanted`, and all after it, across restarts.
    pub fn watch(&self, wanted: impl Fn(&str) -> bool + Send + 'static) -> Watch {
        self.add_watch(Box::new(wanted), None)
    }

    /// Also sends a signal as soon as that line is read.
    pub fn trap(&self, signal: Signal, wanted: impl Fn(&str) -> bool + Send + 'static) -> Watch {
        self.add_watch(Box::new(wanted), Some(signal))
    }

    fn add_watch(&self, wanted: Wanted, signal: Option<Signal>) -> Watch {
        let watching = Arc::new(Mutex::new(Watching { wanted, signal, lines: Vec::new(), ended: false }));
        self.0.watches.lock().push(watching.clone());
        Watch(watching)
    }
}

fn is_explained(status: ExitStatus, ending: Option<Signal>, excused: bool) -> bool {
    use std::os::unix::process::ExitStatusExt;
    match status.code() {
        Some(0) => ending == Some(Signal::TERM),
        Some(1) => excused,
        Some(_) => false,
        None => ending == Some(Signal::KILL) && status.signal() == Some(Signal::KILL.as_raw()),
    }
}

type Wanted = Box<dyn Fn(&str) -> bool + Send>;

struct Watching {
    wanted: Wanted,
    signal: Option<Signal>,
    lines: Vec<String>,
    ended: bool,
}

impl Watching {
    /// Returns whether to go on.
    fn see(&mut self, line: &str, process: &Process) -> bool {
        if !self.ended && (!self.lines.is_empty() || (self.wanted)(line)) {
            if let Some(signal) = self.signal.take() {
                process.signal(signal);
            }
            self.lines.push(line.to_owned());
        }
        !self.ended
    }
}

/// Once it is dropped, no signal will be sent.
pub struct Watch(Arc<Mutex<Watching>>);

impl Watch {
    pub fn seen(&self) -> bool {
        !self.0.lock().lines.is_empty()
    }

    /// Waits for the wanted line. If it does not come, it is too late for it to.
    pub async fn first(&self, timeout: Duration) -> Option<String> {
        within(timeout, || self.seen()).await;
        let mut watching = self.0.lock();
        watching.ended = watching.lines.is_empty();
        watching.lines.first().cloned()
    }

    /// Whether a line after the first is such a one.
    pub fn followed_by(&self, such: impl Fn(&str) -> bool) -> bool {
        self.0.lock().lines.iter().skip(1).any(|line| such(line))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.lock().ended = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is found about a script that runs to its end.
    async fn findings_about(script: &str, excused: bool) -> usize {
        let (logs, findings) = (tempfile::tempdir().unwrap(), Findings::default());
        let process = Process::new("script".into(), logs.path(), Stopwatch::start(), findings.clone()).unwrap();
        let _trap = process.trap(Signal::KILL, |line| line == "kill me");
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        process.excuse(excused);
        process.start(command).unwrap();
        assert!(within(EXIT_TIMEOUT, || !process.is_running()).await);
        process.kill().await.unwrap();
        findings.all().len()
    }

    #[tokio::test]
    async fn only_a_fault_explains_an_exit_or_an_error() {
        assert_eq!(findings_about("echo kill me; exec sleep 30", false).await, 0);
        assert_eq!(findings_about("echo '12:00 ERROR no space'; exit 1", true).await, 0);
        assert_eq!(findings_about("echo '12:00 ERROR no space'; exit 1", false).await, 2);
        assert_eq!(findings_about("exit 0", false).await, 1);
    }

    #[tokio::test]
    async fn nothing_excuses_a_panic_or_a_crash() {
        assert_eq!(findings_about("echo 'thread main panicked at x.rs' >&2; exit 1", true).await, 1);
        assert_eq!(findings_about("kill -KILL $$", true).await, 1);
    }
}
