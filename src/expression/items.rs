//! The items of a list as a node of their own, so that what is done to one value can be done to each.

use arrow::array::AsArray;

use super::call::kernel;
use super::columns::with_items;
use super::kernel::{MemoryGrant, nulls};
use super::rows::Rows;
use super::tree::{ExpressionNode, Operation};
use super::types::SqlType;
use super::values::list;
use crate::model::{Result, Type, limits};
use crate::runtime::stop::Stop;

impl ExpressionNode {
    /// Stands for each item of a list. Only [`Self::with_each`] can evaluate it.
    pub fn item(&self) -> Option<Self> {
        let SqlType::List(ty) = &self.ty else { return None };
        Some(Self {
            cells: self.cells.as_ref().and_then(|cells| cells.items.clone()),
            ..Self::new(Operation::Column(0), Vec::new(), SqlType::clone(ty))
        })
    }

    /// The same lists, of what has been made of their [`Self::item`].
    pub fn with_each(self, item: Self) -> Result<Self> {
        if matches!(item.operation, Operation::Column(_)) {
            return Ok(self);
        }
        let ty = SqlType::List(Box::new(item.ty.clone()));
        let each = kernel(move |call| {
            with_items(&call.arguments[0], |items| match items.len() {
                0 => Ok(nulls(&item.ty, 0)),
                count => item.evaluate_full(&Rows::all(&[Some(items)], count, call.grant)),
            })
        });
        self.converted(each, ty)
    }

    /// It gives lists of the cells of a column of this type.
    pub fn with_item_cells(self, item: &Type) -> Self {
        self.with_cells(&Type::list_of(item))
    }

    /// The items, where it is one list of texts for all rows, or the text of one in quotes.
    pub fn constant_texts(&self) -> Option<Vec<Option<String>>> {
        match &self.ty {
            SqlType::Literal => list::parse(self.value::<&str>()?).ok(),
            SqlType::List(item) if **item == SqlType::Text && self.columns().is_empty() => {
                let stop = Stop::default();
                let grant = MemoryGrant::new(limits::RECORD_BYTES, &stop);
                let lists = self.evaluate(&Rows::all(&[], 1, &grant)).ok()?;
                let items = lists.as_list::<i32>().iter().next().flatten()?;
                let texts = items.as_string::<i32>().iter();
                Some(texts.map(|text| text.map(String::from)).collect())
            }
            _ => None,
        }
    }
}
