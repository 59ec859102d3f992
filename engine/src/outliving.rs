//! A request whose client hangs up is dropped, unless it has sent a change: its record must then tell the outcome.

use std::pin::Pin;

use crate::{Engine, Trail};

struct Outliving<'a, F: Future + Send + 'static> {
    engine: &'a Engine,
    trail: &'a Trail,
    unfinished: Option<Pin<Box<F>>>,
}

impl<F: Future + Send + 'static> Drop for Outliving<'_, F> {
    fn drop(&mut self) {
        if let Some(work) = self.unfinished.take().filter(|_| self.trail.has_sent() && !std::thread::panicking()) {
            self.engine.in_background(varve_telemetry::inherit(async { drop(work.await) }));
        }
    }
}

impl Engine {
    /// `work` runs in its caller's task. If it is to outlive that, it moves to its own, until the engine stops.
    pub async fn outliving<F: Future + Send + 'static>(&self, trail: &Trail, work: Pin<Box<F>>) -> F::Output {
        let mut guard = Outliving { engine: self, trail, unfinished: None };
        let output = guard.unfinished.insert(work).await;
        guard.unfinished = None;
        output
    }
}
