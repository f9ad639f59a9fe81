//! The type of a list, whose items keep the readings and doubts of the cells that it was made of.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::Type;

impl Type {
    fn with_readings_of(self, other: &Self) -> Self {
        Self {
            reads_as: other.reads_as.clone(),
            doubts: other.doubts.clone(),
            items: other.items.clone(),
            postgres: other.postgres.clone().filter(|_| other.is_caseless()),
            ..self
        }
    }

    pub fn list_of(item: &Self) -> Self {
        let items = Self::native(item.data.clone()).with_readings_of(item);
        Self {
            items: items.has_readings().then(|| Arc::new(items)),
            ..Self::native(DataType::new_list(item.data.clone(), true))
        }
    }

    /// Nothing unless it is a list.
    pub fn item_type(&self) -> Option<Self> {
        let (DataType::List(item) | DataType::FixedSizeList(item, _)) = &self.data else {
            return None;
        };
        let values = Self {
            is_int4: self.is_int4,
            ..Self::native(item.data_type().clone())
        };
        Some(match &self.items {
            Some(items) => values.with_readings_of(items),
            None => values,
        })
    }

    /// The `items` of a column that has the lists of both.
    pub(super) fn wider_items(&self, other: &Self) -> Option<Arc<Self>> {
        if self.items.is_none() && other.items.is_none() {
            return None;
        }
        Self::list_of(&self.item_type()?.widen(&other.item_type()?)?).items
    }
}
