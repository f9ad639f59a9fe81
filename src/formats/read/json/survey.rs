//! Looks ahead in a file for its layout. A file of rows costs a look at its first row. An object that is too large
//! for a row is copied to disk, since its last member can change what the others mean.

use std::io::{self, BufReader, Cursor, Read, Seek};

use super::layout::{self, Layout};
use super::outline::{JsonKind, Node, Outline};
use super::pointer;
use crate::formats::read::TableReader;
use crate::formats::read::source::{BUFFER_BYTES, ByteStream};
use crate::model::{Kind, Result, limits};

/// The option, as a dataset's `read` shows it.
const RECORDS: &str = "records";

pub struct JsonTable<'a> {
    pub layout: Layout,
    /// The whole file.
    pub bytes: ByteStream<'a>,
    /// The count of those, where the file is one object.
    pub size: u64,
}

/// The bytes that were looked at. They can be as many as a record's, so they are freed once they are read again.
struct Replay(Cursor<Vec<u8>>);

impl Read for Replay {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if self.0.position() == self.0.get_ref().len() as u64 {
            self.0 = Cursor::default();
        }
        Ok(count)
    }
}

impl TableReader<'_> {
    pub(super) fn find_table<'a>(&mut self, mut bytes: ByteStream<'a>) -> Result<JsonTable<'a>> {
        if let Some(pointer) = &self.options.records {
            return Ok(JsonTable {
                layout: Layout::Records(pointer.clone()),
                bytes,
                size: 0,
            });
        }
        let mut start = Vec::new();
        let outline = loop {
            let wanted = start.len().max(BUFFER_BYTES);
            start.reserve_exact(wanted);
            let is_whole = bytes.by_ref().take(wanted as u64).read_to_end(&mut start)? < wanted;
            if !start.trim_ascii_start().starts_with(b"{") {
                break None;
            }
            // The reader of rows names a fault, and can skip it.
            let mut unread = start.as_slice();
            let outline = Outline::of(&mut unread).ok();
            if is_whole || !unread.is_empty() {
                break outline;
            }
            if start.len() >= limits::RECORD_BYTES {
                // That reader also refuses a file of little but blank lines, before they fill the disk.
                if outline.is_some() && start.trim_ascii_end().len() < start.len() / 2 {
                    break None;
                }
                return self.find_large_table(Replay(Cursor::new(start)).chain(bytes));
            }
        };
        Ok(JsonTable {
            layout: outline.map_or(Ok(Layout::PLAIN), |outline| self.choose_layout(&outline))?,
            size: start.len() as u64,
            bytes: Box::new(Replay(Cursor::new(start)).chain(bytes)),
        })
    }

    fn find_large_table<'a>(&mut self, mut bytes: impl Read) -> Result<JsonTable<'a>> {
        let mut file = self.sink.spool(&mut bytes)?;
        file.rewind()?;
        let outline = Outline::of(&mut BufReader::with_capacity(BUFFER_BYTES, &file))?;
        file.rewind()?;
        Ok(JsonTable {
            layout: self.choose_layout(&outline)?,
            size: file.metadata()?.len(),
            bytes: Box::new(file),
        })
    }

    fn choose_layout(&mut self, outline: &Outline) -> Result<Layout> {
        if self.is_another_row(&outline.object) {
            return Ok(Layout::PLAIN);
        }
        let layout = Layout::of(outline)?;
        match &layout {
            Layout::Records(steps) if steps.is_empty() => {
                // An earlier part had a lone order, whose items were taken for the rows.
                let earlier = self.used.other.get(RECORDS).and_then(|pointer| pointer.as_str());
                let mut lists = outline.lists.iter();
                if let Some(list) = lists.find(|list| earlier == Some(pointer::spelled(&list.steps).as_str())) {
                    return Err(layout::which_list(&[list]));
                }
            }
            Layout::Records(steps) => {
                self.used.other.insert(RECORDS.into(), pointer::spelled(steps).into());
            }
            _ => {}
        }
        Ok(layout)
    }

    /// Whether the object fits the columns of the earlier parts, or of the dataset that it is appended to. One more
    /// order is then a row like those before it, and no wrapper around its items.
    fn is_another_row(&self, object: &Node) -> bool {
        let kind_of = |name: &str| match self.lines.rules.iter().position(|rule| rule.name() == name) {
            Some(column) => Some(Kind::of(&self.lines.json_types[column].data_type())),
            None => self.options.inherited.get(name).map(|ty| ty.kind()),
        };
        object.sample.iter().all(|(name, value)| match value.kind {
            JsonKind::List => kind_of(name) == Some(Kind::List),
            JsonKind::Object => kind_of(name) == Some(Kind::Struct),
            _ => kind_of(name).is_some(),
        })
    }
}
