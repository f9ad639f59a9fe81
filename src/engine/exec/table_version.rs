//! Which rows a stored table had when an index was built of it, and what has changed since.

use uuid::Uuid;

use crate::model::dataset::Table;
use crate::model::dead_rows::DeadRows;
use crate::model::reading::Notation;

#[derive(PartialEq)]
pub struct TableVersion {
    /// What decides how a segment's cells are read: the name of each column, and the notation that settles them.
    columns: Vec<(String, Option<Notation>)>,
    segments: Vec<SegmentVersion>,
}

#[derive(PartialEq)]
struct SegmentVersion {
    file: Uuid,
    live_rows: u64,
    dead: DeadRows,
}

/// A later version has the first `kept` rows of an earlier one, less the `dead` among them, and then `added` others.
pub struct Difference {
    pub kept: u64,
    /// By their positions in the earlier version.
    pub dead: DeadRows,
    pub added: u64,
}

impl TableVersion {
    pub fn of(table: &Table) -> Self {
        let columns = table.columns.iter();
        let segments = table.segments.iter().map(|segment| SegmentVersion {
            file: segment.file,
            live_rows: segment.rows,
            dead: segment.dead.clone(),
        });
        Self {
            columns: columns.map(|column| (column.name.clone(), column.ty.settled)).collect(),
            segments: segments.collect(),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = Uuid> {
        self.segments.iter().map(|segment| segment.file)
    }

    pub fn rows(&self) -> u64 {
        self.segments.iter().map(|segment| segment.live_rows).sum()
    }

    /// Only the segments with which both start are kept, so the rows that compaction has moved count as added.
    pub fn since(&self, earlier: &Self) -> Difference {
        let mut kept = 0;
        let mut dead = Vec::new();
        let pairs = earlier.segments.iter().zip(&self.segments);
        for (old, new) in pairs.take_while(|(old, new)| old.file == new.file && earlier.columns == self.columns) {
            if old.dead != new.dead {
                if !old.dead.iter().all(|stored| new.dead.contains(stored)) {
                    break;
                }
                let died = new.dead.iter().filter(|stored| !old.dead.contains(*stored));
                dead.extend(died.map(|stored| kept + old.dead.live_position(stored)));
            }
            kept += old.live_rows;
        }
        Difference {
            kept,
            added: self.rows() + dead.len() as u64 - kept,
            dead: dead.into_iter().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each segment is the number of its file, which has ten rows, and its dead rows.
    fn version(segments: &[(u128, &[u64])]) -> TableVersion {
        let segment = |(file, dead): &(u128, &[u64])| SegmentVersion {
            file: Uuid::from_u128(*file),
            live_rows: 10 - dead.len() as u64,
            dead: dead.iter().copied().collect(),
        };
        TableVersion {
            columns: Vec::new(),
            segments: segments.iter().map(segment).collect(),
        }
    }

    #[test]
    fn a_difference_ends_at_the_first_segment_that_was_replaced_or_has_a_row_again() {
        let earlier = version(&[(1, &[2]), (2, &[]), (3, &[])]);
        let since = |later: &[(u128, &[u64])]| {
            let Difference { kept, dead, added } = version(later).since(&earlier);
            (kept, Vec::from_iter(dead.iter()), added)
        };
        assert_eq!(
            since(&[(1, &[2, 5]), (2, &[0]), (4, &[1]), (3, &[])]),
            (19, vec![4, 9], 19)
        );
        assert_eq!(since(&[(1, &[5]), (2, &[]), (3, &[])]), (0, vec![], 29));
    }
}
