//! The rows of a batch on which a node is evaluated.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;

use super::kernel::MemoryGrant;
use crate::model::Result;

/// There is at least one.
pub struct Rows<'a> {
    /// The arguments that the expression reads.
    columns: &'a [Option<ArrayRef>],
    /// Positions in the columns, unless all are meant.
    selection: Option<UInt32Array>,
    pub count: usize,
    pub grant: &'a MemoryGrant<'a>,
}

impl<'a> Rows<'a> {
    pub fn all(columns: &'a [Option<ArrayRef>], count: usize, grant: &'a MemoryGrant<'a>) -> Self {
        debug_assert!(count > 0);
        Self {
            columns,
            selection: None,
            count,
            grant,
        }
    }

    /// `positions` rise, and count among these rows.
    pub fn only(&self, positions: &[u32]) -> Self {
        let selection = match &self.selection {
            _ if positions.len() == self.count => self.selection.clone(),
            Some(outer) => Some(positions.iter().map(|n| outer.value(*n as usize)).collect()),
            None => Some(positions.to_vec().into()),
        };
        Self {
            selection,
            count: positions.len(),
            ..*self
        }
    }

    pub fn column(&self, position: usize) -> Result<ArrayRef> {
        let column = self.columns[position]
            .as_ref()
            .expect("an argument that is read is given");
        match &self.selection {
            Some(selection) => Ok(take(column, selection, None)?),
            None => Ok(column.clone()),
        }
    }
}
