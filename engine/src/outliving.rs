//! Work that runs in its caller's task, and moves to one of its own only if the caller goes away.

use std::pin::Pin;

use crate::Engine;

struct Outliving<'a, F: Future + Send + 'static> {
    engine: &'a Engine,
    unfinished: Option<Pin<Box<F>>>,
}

impl<F: Future + Send + 'static> Drop for Outliving<'_, F> {
    fn drop(&mut self) {
        if let Some(work) = self.unfinished.take().filter(|_| !std::thread::panicking()) {
            self.engine.in_background(async { drop(work.await) });
        }
    }
}

impl Engine {
    /// Once it has been polled, `work` runs to its end or until the engine stops.
    pub fn outliving<F: Future + Send + 'static>(&self, work: F) -> impl Future<Output = F::Output> {
        let work = Box::pin(work);
        async move {
            let mut guard = Outliving { engine: self, unfinished: None };
            let output = guard.unfinished.insert(work).await;
            guard.unfinished = None;
            output
        }
    }
}
