//! Work on all cores whose results arrive in order, in bounded memory.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Semaphore;

use super::thread_pool::ThreadPool;
use crate::model::{Error, Result};

/// The stack of a thread that may evaluate the deepest expression.
pub const STACK_BYTES: usize = 64 << 20;

pub static THREADS: LazyLock<ThreadPool> = LazyLock::new(|| ThreadPool::new(STACK_BYTES, cores()));

pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Runs `work`, and turns its panic into an error.
pub fn guarded<T, E: From<Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Error::internal(message.unwrap_or("a panic")).into())
    })
}

/// Runs blocking `work` on a thread of its own, away from the threads that serve HTTP.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    let work = move || {
        let done = span.in_scope(|| guarded(work));
        // The allocator keeps freed memory for the thread that took it, and this one may now be idle for long.
        mimalloc::collect(false);
        done
    };
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

/// As [`off_thread`], for one read or write of a local file. Only a few run at once, so that a thousand transfers
/// do not take a thousand threads, each with memory of its own.
pub async fn disk_io<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    const AT_ONCE: usize = 8;
    static TURNS: Semaphore = Semaphore::const_new(AT_ONCE);
    let _turn = TURNS.acquire().await.map_err(Error::internal)?;
    tokio::task::spawn_blocking(move || guarded(work))
        .await
        .map_err(Error::internal)?
}

/// Runs `work` to its end, also where the caller is dropped, as a request is when its client hangs up.
pub async fn detached<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(tracing::Instrument::in_current_span(work))
        .await
        .map_err(Error::internal)?
}

/// Where work hands on what it has made.
pub type Emit<'a, T, E = Error> = &'a mut dyn FnMut(T) -> Result<(), E>;

/// What a worker is told once the work has ended elsewhere. It only unwinds that worker: the caller gets the cause.
fn ended_elsewhere<E: From<Error>>() -> E {
    Error::internal("the work has ended").into()
}

/// Gives each of `items` to `work` on one of `threads` threads, and all that `work` emits to `sink`, in the
/// order of the items. The first error in that order ends it.
pub fn in_order<I, T: Send, E: From<Error> + Send>(
    threads: usize,
    items: impl Iterator<Item = Result<I>> + Send,
    work: impl Fn(I, Emit<T, E>) -> Result<(), E> + Sync,
    sink: impl FnMut(T) -> Result<(), E> + Send,
) -> Result<(), E> {
    let none = Lookahead {
        bytes: 0,
        measure: |_| 0,
    };
    in_order_ahead(threads, none, items, work, sink)
}

/// The memory in which results may wait for their turn. One result for each thread always may.
pub struct Lookahead<T> {
    pub bytes: usize,
    /// The bytes of one result.
    pub measure: fn(&T) -> usize,
}

/// As [`in_order`], for items that each emit many results, or that take very different times. Without a lookahead,
/// all threads would soon wait for the one whose item is due.
pub fn in_order_ahead<I, T: Send, E: From<Error> + Send>(
    threads: usize,
    lookahead: Lookahead<T>,
    items: impl Iterator<Item = Result<I>> + Send,
    work: impl Fn(I, Emit<T, E>) -> Result<(), E> + Sync,
    sink: impl FnMut(T) -> Result<(), E> + Send,
) -> Result<(), E> {
    let threads = threads.min(items.size_hint().1.unwrap_or(usize::MAX)).max(1);
    let items = Mutex::new(Some(items.enumerate()));
    let state = QueueState {
        due: 0,
        waiting: BTreeMap::new(),
        held: 0,
        held_bytes: 0,
        is_draining: false,
        failure: None,
    };
    let queue = Queue {
        state: Mutex::new(state),
        moved: Condvar::new(),
        sink: Mutex::new(sink),
        room: threads,
        lookahead,
    };
    let next = || {
        let mut items = items.lock();
        let next = guarded(|| Ok::<_, Error>(items.as_mut().and_then(Iterator::next)));
        // After its end, an error or a panic, the iterator is not asked again.
        if !matches!(next, Ok(Some((_, Ok(_))))) {
            *items = None;
        }
        next.unwrap_or_else(|panic| {
            queue.fail(&mut queue.state.lock(), panic.into());
            None
        })
    };
    let worker = || {
        while let Some((position, item)) = next() {
            let done = guarded(|| work(item?, &mut |made| queue.push(position, Event::StagedResult(made))));
            if queue.push(position, Event::Done(done)).is_err() {
                return;
            }
        }
    };
    THREADS.run(threads, &worker);
    queue.state.into_inner().failure.map_or(Ok(()), Err)
}

/// As [`in_order`], but `sink` takes each result as soon as it is made, and the first error in time ends it.
pub fn in_any_order<I, T: Send, E: From<Error> + Send>(
    threads: usize,
    items: impl Iterator<Item = Result<I>> + Send,
    work: impl Fn(I, Emit<T, E>) -> Result<(), E> + Sync,
    sink: impl FnMut(T) -> Result<(), E> + Send,
) -> Result<(), E> {
    let sink_or_failure = Mutex::new(Ok(sink));
    let take = |made: Result<T, E>| {
        let mut state = sink_or_failure.lock();
        let Ok(sink) = &mut *state else {
            return Err(ended_elsewhere());
        };
        made.and_then(sink).map_err(|failure| {
            *state = Err(failure);
            ended_elsewhere()
        })
    };
    let work =
        |item, _: Emit<(), E>| guarded(|| work(item, &mut |made| take(Ok(made)))).or_else(|failure| take(Err(failure)));
    let ran = in_order(threads, items, work, Ok);
    sink_or_failure.into_inner().and(ran)
}

/// As [`in_order`], for work that hands nothing on.
pub fn for_each<I>(
    threads: usize,
    items: impl Iterator<Item = I> + Send,
    work: impl Fn(I) -> Result<()> + Sync,
) -> Result<()> {
    in_order(threads, items.map(Ok), |item, _: Emit<()>| work(item), Ok)
}

enum Event<T, E> {
    StagedResult(T),
    Done(Result<(), E>),
}

struct QueueState<T, E> {
    /// The item whose results the sink takes next.
    due: usize,
    waiting: BTreeMap<usize, VecDeque<Event<T, E>>>,
    /// The count of results in `waiting`, with the one that the sink is taking.
    held: usize,
    held_bytes: usize,
    /// Some thread is feeding the sink.
    is_draining: bool,
    failure: Option<E>,
}

struct Queue<T, E, S> {
    state: Mutex<QueueState<T, E>>,
    moved: Condvar,
    sink: Mutex<S>,
    /// How many results may be held before the threads wait, however large they are.
    room: usize,
    lookahead: Lookahead<T>,
}

impl<T, E: From<Error>, S: FnMut(T) -> Result<(), E>> Queue<T, E, S> {
    /// Queues an event and, unless another thread is at it, feeds the sink all that is due.
    fn push(&self, position: usize, event: Event<T, E>) -> Result<(), E> {
        let mut state = self.state.lock();
        if let Event::StagedResult(made) = &event {
            // The item that is due does not wait for room, since only it can make any.
            while state.failure.is_none() && self.is_full(&state) && (position != state.due || state.is_draining) {
                self.moved.wait(&mut state);
            }
            state.held += 1;
            state.held_bytes += (self.lookahead.measure)(made);
        }
        state.waiting.entry(position).or_default().push_back(event);
        if !state.is_draining {
            state.is_draining = true;
            self.drain(&mut state);
            state.is_draining = false;
            self.moved.notify_all();
        }
        if state.failure.is_some() {
            Err(ended_elsewhere())
        } else {
            Ok(())
        }
    }

    fn is_full(&self, state: &QueueState<T, E>) -> bool {
        state.held >= self.room && state.held_bytes >= self.lookahead.bytes
    }

    fn drain(&self, state: &mut MutexGuard<QueueState<T, E>>) {
        while state.failure.is_none() {
            let due = state.due;
            match state.waiting.get_mut(&due).and_then(VecDeque::pop_front) {
                None => return,
                Some(Event::Done(Err(failure))) => self.fail(state, failure),
                Some(Event::Done(Ok(()))) => {
                    state.waiting.remove(&due);
                    state.due += 1;
                }
                Some(Event::StagedResult(made)) => {
                    let bytes = (self.lookahead.measure)(&made);
                    let taken = MutexGuard::unlocked(state, || guarded(|| (self.sink.lock())(made)));
                    state.held -= 1;
                    state.held_bytes -= bytes;
                    self.moved.notify_all();
                    if let Err(failure) = taken {
                        self.fail(state, failure);
                    }
                }
            }
        }
    }

    fn fail(&self, state: &mut QueueState<T, E>, failure: E) {
        state.failure.get_or_insert(failure);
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
        assert_eq!(
            seen,
            (0..2000)
                .flat_map(|n| (0..n % 7).map(move |k| (n, k)))
                .collect::<Vec<_>>()
        );
    }

    #[test]
    fn a_later_item_ends_within_the_lookahead_while_the_due_one_has_not_begun() {
        let later_has_ended = std::sync::Barrier::new(2);
        let work = |item: usize, emit: Emit<usize>| {
            if item == 1 {
                (1..=100).try_for_each(&mut *emit)?;
            }
            later_has_ended.wait();
            if item == 0 { emit(0) } else { Ok(()) }
        };
        let lookahead = Lookahead {
            bytes: 1000,
            measure: |_| 10,
        };
        let mut seen = Vec::new();
        let finished = in_order_ahead(2, lookahead, (0..2).map(Ok), work, |made| {
            seen.push(made);
            Ok(())
        });
        finished.unwrap();
        assert_eq!(seen, Vec::from_iter(0..=100));
    }

    #[test]
    fn the_first_panic_in_order_is_the_error() {
        let work = |n: usize, emit: Emit<usize>| if n >= 40 { panic!("item {n}") } else { emit(n) };
        let error = in_order(4, (0..).map(Ok), work, |_| Ok(())).unwrap_err();
        assert!(error.to_string().contains("item 40"), "{error}");
    }
}
