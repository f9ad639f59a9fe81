//! Single values and their text: the plain spellings, local ones, and the way from each to Arrow and back.

pub mod conform;
mod date;
mod digits;
pub mod json;
pub mod local;
pub mod parse;
pub mod plain;
pub mod spell;
