//! The few items of a long series that a report shows.

pub const SHOWN: usize = 10;

/// The items with the least ranks. Of equal ones, the first to be offered stay.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Top<Rank, Item>(Vec<(Rank, Item)>);

impl<Rank, Item> Default for Top<Rank, Item> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Rank: Ord, Item> Top<Rank, Item> {
    /// `item` is called only if it is kept.
    #[inline]
    pub fn offer(&mut self, rank: Rank, item: impl FnOnce() -> Item) {
        if self.0.get(SHOWN - 1).is_none_or(|(worst, _)| rank < *worst) {
            self.0
                .insert(self.0.partition_point(|(other, _)| *other <= rank), (rank, item()));
            self.0.truncate(SHOWN);
        }
    }

    pub fn is_full(&self) -> bool {
        self.0.len() == SHOWN
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(rank, item)| self.offer(rank, || item));
    }

    pub fn items(&self) -> impl ExactSizeIterator<Item = &Item> {
        self.0.iter().map(|(_, item)| item)
    }
}
