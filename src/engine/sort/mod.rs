//! Puts rows in order, for the operators that sort and for those that restore an order.

pub mod cutoff;
pub mod merge;
pub mod prefix;
pub mod top;
