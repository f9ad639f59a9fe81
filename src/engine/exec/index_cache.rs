//! The indexes of stored tables that are kept from one join to the next. Their memory is the jobs', and goes back to
//! whatever work needs it.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arrow::datatypes::DataType;
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;
use uuid::Uuid;

use super::table_version::TableVersion;
use crate::model::Result;
use crate::model::expr::Expr;
use crate::model::join::{Axis, Equality, JoinType, Unit};
use crate::model::spec::{Direction, Multiple, Normalize, Strategy};
use crate::runtime::memory::{Cache, Grant, Need, Pool};
use crate::runtime::stop::{self, Stop};

/// After a build that found no room, none is tried for this long.
const PAUSE_WITHOUT_ROOM: Duration = Duration::from_secs(10);
/// Each build looks at all entries, and each eviction too.
const MAX_ENTRIES: usize = 1024;

/// Equal for two joins only if they build the same of their right side.
#[derive(PartialEq, Eq, Hash)]
pub struct Signature {
    /// Each with its name, where the rows show that.
    pub datasets: Vec<(Uuid, Option<String>)>,
    pub width: usize,
    pub filters: Vec<Expr>,
    pub slots: Vec<SlotSignature>,
    pub strategy: Strategy,
    pub multiple: Multiple,
    /// Of an as-of join: its direction, axis and tolerance.
    pub asof: Option<(Direction, Axis, Option<u128>)>,
    /// Of a multi-rule join.
    pub kind: Option<JoinType>,
    pub rules: Vec<RuleSignature>,
    /// Each with whether it descends, and whether its nulls come first.
    pub order: Vec<(Expr, bool, bool)>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum SlotSignature {
    Cells(Arc<[usize]>),
    Value(Expr),
    Text(Expr),
    Hidden {
        name: &'static str,
        data: DataType,
        arguments: Vec<SlotSignature>,
    },
    Other,
}

/// Each part of a key: how it is compared and in which unit, whether `normalize` applies to it, and its right side.
pub type KeySignature = Vec<(Equality, Option<Unit>, bool, Expr)>;

#[derive(PartialEq, Eq, Hash)]
pub struct RuleSignature {
    pub key: KeySignature,
    pub nulls_match: bool,
    pub normalize: Vec<Normalize>,
    pub has_condition: bool,
    pub searched_condition: Option<Expr>,
    /// Its key, the bits of its threshold and margin, `top`, and whether it explains.
    pub fuzzy: Option<(KeySignature, [u64; 2], usize, bool)>,
}

/// One of several things that are kept of a join: what it is, and the positions that tell it from its like.
pub type Part = (&'static str, Vec<usize>);

type Name = (Arc<Signature>, Vec<Part>);

#[derive(Clone)]
pub struct IndexKey {
    name: Name,
    version: Arc<TableVersion>,
}

const DELTA: &str = "delta";

impl IndexKey {
    pub fn new(signature: Signature, version: TableVersion) -> Self {
        Self {
            name: (Arc::new(signature), Vec::new()),
            version: Arc::new(version),
        }
    }

    pub fn version(&self) -> &TableVersion {
        &self.version
    }

    /// That of what lets the index of an earlier version serve this one.
    pub fn delta(&self) -> Self {
        self.part((DELTA, Vec::new()))
    }

    pub fn part(&self, part: Part) -> Self {
        let mut key = self.clone();
        key.name.1.push(part);
        key
    }
}

/// Something with the memory that it takes, which goes back once its last user has ended.
pub struct Cached<T> {
    value: T,
    memory: Vec<Grant>,
}

impl<T> Cached<T> {
    pub fn new(value: T, memory: Vec<Grant>) -> Self {
        Self { value, memory }
    }
}

impl<T> Deref for Cached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

enum State {
    Building,
    Ready {
        index: Arc<dyn Any + Send + Sync>,
        bytes: usize,
    },
    WithoutRoom,
}

struct Entry {
    version: Arc<TableVersion>,
    state: State,
    last_used: Instant,
}

impl Entry {
    fn bytes(&self) -> usize {
        match self.state {
            State::Ready { bytes, .. } => bytes,
            _ => 0,
        }
    }

    /// Dead rows take time to compare, so a key that has matched once is then known by its address.
    fn is_for(&mut self, key: &IndexKey) -> bool {
        if !Arc::ptr_eq(&self.version, &key.version) && self.version == key.version {
            self.version = key.version.clone();
        }
        Arc::ptr_eq(&self.version, &key.version)
    }

    fn is_building(&self) -> bool {
        matches!(self.state, State::Building)
    }
}

pub struct IndexCache {
    pool: Pool,
    /// By signature, so that the index of a dataset's new version takes the place of the old one.
    entries: Mutex<HashMap<Name, Entry>>,
    build_ended: Condvar,
    bytes: AtomicUsize,
    pub hits: Counter,
    /// Of whole indexes.
    pub builds: Counter,
    /// The builds of deltas.
    pub updates: Counter,
}

/// Lets others build again, however a build ends.
struct Building<'a>(&'a IndexCache, &'a IndexKey);

impl Drop for Building<'_> {
    fn drop(&mut self) {
        let Self(kept, key) = self;
        let mut entries = kept.entries.lock();
        if entries.get(&key.name).is_some_and(Entry::is_building) {
            entries.remove(&key.name);
        }
        kept.build_ended.notify_all();
    }
}

impl IndexCache {
    pub fn new(pool: &Pool) -> Arc<Self> {
        let kept = Arc::new(Self {
            pool: pool.clone(),
            entries: Mutex::default(),
            build_ended: Condvar::new(),
            bytes: AtomicUsize::new(0),
            hits: Counter::default(),
            builds: Counter::default(),
            updates: Counter::default(),
        });
        pool.set_cache(Arc::<Self>::downgrade(&kept));
        kept
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    fn hit<T: Any + Send + Sync>(&self, entry: &mut Entry, key: &IndexKey) -> Option<Arc<Cached<T>>> {
        let is_current = entry.is_for(key);
        match &entry.state {
            State::Ready { index, .. } if is_current => {
                entry.last_used = Instant::now();
                self.hits.inc();
                index.clone().downcast().ok()
            }
            _ => None,
        }
    }

    pub fn get<T: Any + Send + Sync>(&self, key: &IndexKey) -> Option<Arc<Cached<T>>> {
        self.hit(self.entries.lock().get_mut(&key.name)?, key)
    }

    /// What is kept under a key's name, with the version that it was built of. It counts as no hit.
    pub fn of_any_version<T: Any + Send + Sync>(&self, key: &IndexKey) -> Option<(Arc<Cached<T>>, Arc<TableVersion>)> {
        let mut entries = self.entries.lock();
        let entry = entries.get_mut(&key.name)?;
        let State::Ready { index, .. } = &entry.state else {
            return None;
        };
        entry.last_used = Instant::now();
        Some((index.clone().downcast().ok()?, entry.version.clone()))
    }

    /// Returns the entry that it takes the place of, to be dropped once the lock is.
    fn put(&self, entries: &mut HashMap<Name, Entry>, key: &IndexKey, state: State) -> Option<Entry> {
        let entry = Entry {
            version: key.version.clone(),
            state,
            last_used: Instant::now(),
        };
        self.bytes.fetch_add(entry.bytes(), Relaxed);
        let old = entries.insert(key.name.clone(), entry)?;
        self.bytes.fetch_sub(old.bytes(), Relaxed);
        Some(old)
    }

    fn ready<T: Any + Send + Sync>(&self, key: &IndexKey, index: &Arc<Cached<T>>) -> State {
        let is_delta = key.name.1.last().is_some_and(|(part, _)| *part == DELTA);
        let count = if is_delta { &self.updates } else { &self.builds };
        count.inc();
        if self.entries.lock().len() >= MAX_ENTRIES {
            self.evict();
        }
        State::Ready {
            bytes: index.memory.iter().map(Grant::bytes).sum(),
            index: index.clone(),
        }
    }

    /// Callers that miss together share one build. Nothing where `build` finds no room, or did a moment ago.
    pub fn get_or_build<T: Any + Send + Sync>(
        &self,
        key: &IndexKey,
        stop: &Stop,
        build: impl FnOnce() -> Result<Option<Cached<T>>>,
    ) -> Result<Option<Arc<Cached<T>>>> {
        let mut entries = self.entries.lock();
        while let Some(entry) = entries.get_mut(&key.name) {
            if let Some(index) = self.hit(entry, key) {
                return Ok(Some(index));
            }
            match entry.state {
                State::Building => _ = self.build_ended.wait_for(&mut entries, stop::CHECK_INTERVAL),
                State::WithoutRoom
                    if entry.version == key.version && entry.last_used.elapsed() < PAUSE_WITHOUT_ROOM =>
                {
                    return Ok(None);
                }
                _ => break,
            }
            stop.check()?;
        }
        let outdated = self.put(&mut entries, key, State::Building);
        drop(entries);
        drop(outdated);

        let _building = Building(self, key);
        let index = build()?.map(Arc::new);
        let state = index
            .as_ref()
            .map_or(State::WithoutRoom, |index| self.ready(key, index));
        self.put(&mut self.entries.lock(), key, state);
        Ok(index)
    }

    /// Keeps what a job has built for itself, if so much memory is free.
    pub fn offer<T: Any + Send + Sync>(&self, key: &IndexKey, value: T, bytes: usize) -> Arc<Cached<T>> {
        let memory = self.pool.try_grant_free(Need::exactly(bytes.max(1)));
        let index = Arc::new(Cached::new(value, Vec::from_iter(memory)));
        if !index.memory.is_empty() {
            let state = self.ready(key, &index);
            let mut entries = self.entries.lock();
            if !entries.get(&key.name).is_some_and(Entry::is_building) {
                let _outdated = self.put(&mut entries, key, state);
                drop(entries);
            }
        }
        index
    }

    /// Drops what was built of files that have been removed. An index of one dataset stays for as long as its first
    /// segment does, since it may serve later versions.
    pub fn forget(&self, removed: &[Uuid]) {
        let is_gone = |(signature, _): &Name, entry: &mut Entry| {
            let needed = if signature.datasets.len() == 1 { 1 } else { usize::MAX };
            !entry.is_building() && entry.version.files().take(needed).any(|file| removed.contains(&file))
        };
        let gone = Vec::from_iter(self.entries.lock().extract_if(is_gone));
        self.bytes
            .fetch_sub(gone.iter().map(|(_, entry)| entry.bytes()).sum(), Relaxed);
    }
}

impl Cache for IndexCache {
    fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    fn evict(&self) -> bool {
        let mut entries = self.entries.lock();
        let idle = entries.iter().filter(|(_, entry)| !entry.is_building());
        let oldest = idle
            .min_by_key(|(_, entry)| entry.last_used)
            .map(|(signature, _)| signature.clone());
        let Some(entry) = oldest.and_then(|signature| entries.remove(&signature)) else {
            return false;
        };
        drop(entries);
        self.bytes.fetch_sub(entry.bytes(), Relaxed);
        true
    }
}
