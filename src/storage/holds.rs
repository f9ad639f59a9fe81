//! Keeps files from being removed while this process uses them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use uuid::Uuid;

#[derive(Default)]
pub struct Holds {
    state: Mutex<State>,
    /// Signalled when a file that may be unwanted is let go.
    pub released: Notify,
}

#[derive(Default)]
struct State {
    held: HashMap<Uuid, usize>,
    /// Files that perhaps no row names.
    suspects: HashSet<Uuid>,
}

pub struct Hold {
    holds: Arc<Holds>,
    files: Vec<Uuid>,
}

impl Holds {
    pub fn hold(self: &Arc<Self>, files: impl IntoIterator<Item = Uuid>) -> Hold {
        let (files, mut state) = (Vec::from_iter(files), self.state.lock());
        files.iter().for_each(|file| *state.held.entry(*file).or_default() += 1);
        Hold { holds: self.clone(), files }
    }

    /// Notes files that perhaps no row names: new ones, and those whose row has gone.
    pub fn suspect(&self, files: impl IntoIterator<Item = Uuid>) {
        self.state.lock().suspects.extend(files);
    }

    /// Takes the suspects that no one holds.
    pub fn take_free(&self) -> Vec<Uuid> {
        let State { held, suspects } = &mut *self.state.lock();
        suspects.extract_if(|file| !held.contains_key(file)).collect()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.holds.state.lock();
        for file in &self.files {
            let count = state.held.remove(file).unwrap_or(1) - 1;
            if count > 0 {
                state.held.insert(*file, count);
            } else if state.suspects.contains(file) {
                self.holds.released.notify_one();
            }
        }
    }
}
