//! Works on a stored run's trials side by side.

use std::sync::mpsc::{channel, sync_channel};

use parking_lot::Mutex;
use proofmark_evidence::{Error, History, Run, RunDir, StoredTrial, each_history};

/// Gives each wanted trial to `work`, on `jobs` threads that may block, and each result to `done`
/// on this one. The first error ends it.
pub(crate) fn each_in_parallel<'a, T: Send>(
    (directory, run): (&RunDir, &'a Run),
    wanted: impl Fn(&StoredTrial) -> bool + Send,
    jobs: usize,
    work: impl Fn(History<'a>) -> Result<T, Error> + Sync,
    mut done: impl FnMut(T),
) -> Result<(), Error> {
    let ((queue, waiting), (finished, results)) = (sync_channel(jobs), channel());
    let (waiting, runtime) = (Mutex::new(waiting), tokio::runtime::Handle::current());
    let failure = Mutex::new(None);
    std::thread::scope(|scope| {
        let (waiting, work, runtime, failure) = (&waiting, &work, &runtime, &failure);
        scope.spawn(move || {
            let read = each_history(directory, run, wanted, |history| {
                let _ = queue.send(history);
                failure.lock().clone().map_or(Ok(()), Err)
            });
            read.unwrap_or_else(|error| _ = failure.lock().get_or_insert(error));
        });
        for finished in vec![finished; jobs] {
            scope.spawn(move || {
                let _entered = runtime.enter();
                let next = || waiting.lock().recv().ok();
                // After a failure the queue is still emptied, or its reader would wait for ever.
                for history in std::iter::from_fn(next).filter(|_| failure.lock().is_none()) {
                    match work(history) {
                        Ok(result) => drop(finished.send(result)),
                        Err(error) => _ = failure.lock().get_or_insert(error),
                    }
                }
            });
        }
        results.iter().for_each(&mut done);
    });
    failure.into_inner().map_or(Ok(()), Err)
}
