//! A value that is built from files, and again when their content changes. Content is compared, because Kubernetes
//! replaces a mounted Secret by switching a link.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Error;
use crate::pem::File;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Reloading<T> {
    paths: Vec<PathBuf>,
    build: fn(&[File]) -> Result<T, Error>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Arc<T>,
    files: Vec<File>,
    checked: Instant,
    /// Why the files could not be used then, so that it is logged once.
    complaint: Option<String>,
}

fn read(paths: &[PathBuf]) -> Result<Vec<File>, Error> {
    paths.iter().map(|path| File::read(path)).collect()
}

impl<T> Reloading<T> {
    pub fn new(paths: Vec<PathBuf>, build: fn(&[File]) -> Result<T, Error>) -> Result<Self, Error> {
        let files = read(&paths)?;
        let state = State { value: Arc::new(build(&files)?), files, checked: Instant::now(), complaint: None };
        Ok(Self { paths, build, state: Mutex::new(state) })
    }

    pub fn current(&self) -> Arc<T> {
        let mut state = self.state.lock();
        if state.checked.elapsed() >= CHECK_INTERVAL {
            state.checked = Instant::now();
            let complaint = self.reload(&mut state).err().map(|Error(cause)| cause);
            if let Some(cause) = complaint.as_ref().filter(|_| complaint != state.complaint) {
                tracing::warn!("keeping the certificate that is in use: {cause}");
            }
            state.complaint = complaint;
        }
        state.value.clone()
    }

    fn reload(&self, state: &mut State<T>) -> Result<(), Error> {
        let files = read(&self.paths)?;
        if files != state.files {
            (state.value, state.files) = (Arc::new((self.build)(&files)?), files);
            tracing::info!(certificate = ?self.paths[0], "reloaded");
        }
        Ok(())
    }
}
