//! Single values and their text: the plain spellings, local ones, and the way from each to Arrow and back.

pub mod amount;
mod cast;
pub mod conform;
pub mod date;
mod digit_pairs;
mod digits;
pub mod identity;
pub mod interval;
pub mod json;
pub mod local;
pub mod magnitude;
mod months;
pub mod notation;
pub mod nulls;
pub mod parse;
pub mod plain;
pub mod quick;
pub mod spell;
pub mod ticks;
pub mod units;
