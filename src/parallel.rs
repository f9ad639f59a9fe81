//! Work on all cores whose results arrive in order, in bounded memory.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::model::{Error, Result};

/// The stack of a thread that may evaluate the deepest expression.
pub const STACK_BYTES: usize = 64 << 20;

pub fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Runs `work`, and turns its panic into an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::internal(message.unwrap_or("a panic")))
    })
}

/// Runs blocking `work` on a thread of its own, away from the threads that serve HTTP.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(|| guarded(work))).await.map_err(Error::internal)?
}

/// Runs `work` to its end, also where the caller is dropped, as a request is when its client hangs up.
pub async fn detached<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(tracing::Instrument::in_current_span(work)).await.map_err(Error::internal)?
}

/// Where work hands on what it has made.
pub type Emit<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;

/// Gives each of `items` to `work` on one of `threads` threads, and all that `work` emits to `sink`, in the
/// order of the items. The first error in that order ends it.
pub fn in_order<I, T: Send>(
    threads: usize,
    items: impl Iterator<Item = Result<I>> + Send,
    work: impl Fn(I, Emit<T>) -> Result<()> + Sync,
    sink: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let threads = threads.min(items.size_hint().1.unwrap_or(usize::MAX)).max(1);
    let items = Mutex::new(Some(items.enumerate()));
    let state = State { head: 0, waiting: BTreeMap::new(), held: 0, draining: false, outcome: None };
    let queue = Queue { state: Mutex::new(state), moved: Condvar::new(), sink: Mutex::new(sink), room: threads };
    let next = || {
        let mut items = items.lock();
        let next = guarded(|| Ok(items.as_mut().and_then(Iterator::next)));
        if !matches!(next, Ok(Some((_, Ok(_))))) {
            *items = None;
        }
        next.unwrap_or_else(|panic| {
            queue.end(&mut queue.state.lock(), Err(panic));
            None
        })
    };
    let worker = || {
        while let Some((position, item)) = next() {
            let done = guarded(|| work(item?, &mut |made| queue.push(position, Entry::Made(made))));
            if queue.push(position, Entry::Done(done)).is_err() {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // Where no thread can be had, the others do its share.
            let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker);
        }
        worker();
    });
    queue.state.into_inner().outcome.unwrap_or(Ok(()))
}

/// As [`in_order`], but `sink` takes each result as soon as it is made.
pub fn in_any_order<I, T: Send>(
    threads: usize,
    items: impl Iterator<Item = Result<I>> + Send,
    work: impl Fn(I, Emit<T>) -> Result<()> + Sync,
    sink: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let shared = Mutex::new((sink, None::<Error>));
    let take = |made: Result<T>| {
        let (sink, failure) = &mut *shared.lock();
        let taken = failure.clone().map_or_else(|| sink(made?), Err);
        taken.inspect_err(|error| *failure = Some(error.clone()))
    };
    let work = |item, _: Emit<()>| work(item, &mut |made| take(Ok(made))).or_else(|error| take(Err(error)));
    in_order(threads, items, work, Ok)
}

enum Entry<T> {
    Made(T),
    Done(Result<()>),
}

struct State<T> {
    /// The item whose results the sink takes next.
    head: usize,
    waiting: BTreeMap<usize, VecDeque<Entry<T>>>,
    /// Results in `waiting`.
    held: usize,
    draining: bool,
    outcome: Option<Result<()>>,
}

struct Queue<T, S> {
    state: Mutex<State<T>>,
    moved: Condvar,
    sink: Mutex<S>,
    room: usize,
}

impl<T, S: FnMut(T) -> Result<()>> Queue<T, S> {
    /// Queues an entry and, unless another thread is at it, feeds the sink all that is due.
    fn push(&self, position: usize, entry: Entry<T>) -> Result<()> {
        let mut state = self.state.lock();
        if let Entry::Made(_) = entry {
            while state.outcome.is_none() && state.held >= self.room && (position != state.head || state.draining) {
                self.moved.wait(&mut state);
            }
            state.held += 1;
        }
        state.waiting.entry(position).or_default().push_back(entry);
        if !state.draining {
            state.draining = true;
            self.drain(&mut state);
            state.draining = false;
            self.moved.notify_all();
        }
        // The caller of `in_order` gets the outcome; this error only unwinds the worker.
        if state.outcome.is_some() { Err(Error::internal("stopped")) } else { Ok(()) }
    }

    fn drain(&self, state: &mut MutexGuard<State<T>>) {
        while state.outcome.is_none() {
            let head = state.head;
            match state.waiting.get_mut(&head).and_then(VecDeque::pop_front) {
                None => return,
                Some(Entry::Done(Err(error))) => self.end(state, Err(error)),
                Some(Entry::Done(Ok(()))) => {
                    state.waiting.remove(&head);
                    state.head += 1;
                }
                Some(Entry::Made(made)) => {
                    let taken = MutexGuard::unlocked(state, || guarded(|| (self.sink.lock())(made)));
                    state.held -= 1;
                    self.moved.notify_all();
                    if taken.is_err() {
                        self.end(state, taken);
                    }
                }
            }
        }
    }

    fn end(&self, state: &mut State<T>, outcome: Result<()>) {
        state.outcome.get_or_insert(outcome);
        self.moved.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order() {
        let mut seen = Vec::new();
        let work = |n: usize, emit: Emit<(usize, usize)>| (0..n % 7).try_for_each(|k| emit((n, k)));
        let finished = in_order(5, (0..2000).map(Ok), work, |made| {
            seen.push(made);
            Ok(())
        });
        finished.unwrap();
        assert_eq!(seen, (0..2000).flat_map(|n| (0..n % 7).map(move |k| (n, k))).collect::<Vec<_>>());
    }

    #[test]
    fn the_first_panic_in_order_is_the_error() {
        let work = |n: usize, emit: Emit<usize>| if n >= 40 { panic!("item {n}") } else { emit(n) };
        let error = in_order(4, (0..).map(Ok), work, |_| Ok(())).unwrap_err();
        assert!(error.to_string().contains("item 40"), "{error}");
    }
}
