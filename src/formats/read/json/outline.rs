//! The structure of a file's first object, taken in one pass and in bounded memory, whatever its size.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::BufRead;

use super::pointer::Walker;
use crate::model::Result;

/// How many of an object's members are looked into.
const SAMPLE_MEMBERS: usize = 100;
/// How much of such a member's name is kept.
const SAMPLE_NAME_BYTES: usize = 256;
/// How many objects deep a list of rows is looked for.
const MOST_STEPS: usize = 8;
/// How many lists are noted, to offer them.
const MOST_LISTS: usize = 32;

/// Names that say of a list that it holds the rows, even where it has no objects to show that.
pub const ROWS_NAMES: [&str; 6] = ["data", "items", "records", "results", "rows", "values"];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum JsonKind {
    #[default]
    Null,
    Text,
    /// A number or a boolean.
    Plain,
    List,
    Object,
    /// Of several values.
    Mixed,
}

impl JsonKind {
    fn starting_with(byte: Option<u8>) -> Self {
        match byte {
            None | Some(b'n' | b'N') => Self::Null,
            Some(b'"') => Self::Text,
            Some(b'[') => Self::List,
            Some(b'{') => Self::Object,
            Some(_) => Self::Plain,
        }
    }

    /// The kind that two have in common. Null goes with any.
    pub fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::Null, kind) | (kind, Self::Null) => kind,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

/// One value.
#[derive(Default)]
pub struct Node {
    pub kind: JsonKind,
    /// The count of its items or members.
    pub length: usize,
    /// The kind of those.
    pub inner: JsonKind,
    /// The first members. Only the outermost object and its own members have them.
    pub sample: Vec<(String, Node)>,
    /// Of all its members' names, in their order.
    pub names_hash: u64,
    /// Some member's name is not an integer.
    pub has_words: bool,
}

/// A list that may hold the table's rows.
pub struct RowList {
    pub steps: Vec<String>,
    /// Objects, lists, or null where it is empty.
    pub items: JsonKind,
    /// Its object has another list, which may name its columns.
    pub has_list_beside: bool,
    /// The names of the other members of the objects around it.
    pub siblings: Vec<String>,
}

impl RowList {
    pub fn name(&self) -> &str {
        self.steps.last().map_or("", String::as_str)
    }

    /// Notes what stands beside it in `object`, which is so many `steps` deep.
    fn see_siblings(&mut self, object: &Node, steps: usize) {
        let is_own_object = steps + 1 == self.steps.len();
        for (name, sibling) in object.sample.iter().filter(|(name, _)| *name != self.steps[steps]) {
            self.has_list_beside |= is_own_object && sibling.kind == JsonKind::List;
            self.siblings.push(name.clone());
        }
    }
}

#[derive(Default)]
pub struct Outline {
    pub object: Node,
    pub lists: Vec<RowList>,
    /// The file has more than this object.
    pub is_followed: bool,
}

impl Outline {
    /// Reads the object that starts `source`, and the white space after it.
    pub fn of(source: &mut impl BufRead) -> Result<Self> {
        let mut line = 1;
        let mut walker = Walker {
            source,
            line: &mut line,
        };
        let mut outline = Self::default();
        outline.object = outline.read_object(&mut walker, &mut Vec::new())?;
        outline.is_followed = walker.peek()?.is_some();
        Ok(outline)
    }

    fn read_object(&mut self, walker: &mut Walker<impl BufRead>, steps: &mut Vec<String>) -> Result<Node> {
        let mut object = Node {
            kind: JsonKind::Object,
            ..Node::default()
        };
        let earlier_lists = self.lists.len();
        let mut names = DefaultHasher::new();
        walker.next_visible_byte()?;
        while walker.has_next(b'}', object.length == 0)? {
            let name = walker.name()?;
            name.hash(&mut names);
            object.has_words |= !name.parse::<i64>().is_ok_and(|number| number.to_string() == name);
            let is_sampled = object.length < SAMPLE_MEMBERS;
            let kept_name = is_sampled.then(|| name[..name.floor_char_boundary(SAMPLE_NAME_BYTES)].to_owned());
            steps.push(name);
            let mut value = match JsonKind::starting_with(walker.peek()?) {
                JsonKind::Object if is_sampled && steps.len() < MOST_STEPS => self.read_object(walker, steps)?,
                JsonKind::List => self.read_list(walker, steps)?,
                kind => {
                    walker.skip_value()?;
                    Node {
                        kind,
                        ..Node::default()
                    }
                }
            };
            steps.pop();
            if !steps.is_empty() {
                value.sample = Vec::new();
            }
            object.length += 1;
            object.inner = object.inner.meet(value.kind);
            object.sample.extend(kept_name.map(|name| (name, value)));
        }
        object.names_hash = names.finish();
        for list in &mut self.lists[earlier_lists..] {
            list.see_siblings(&object, steps.len());
        }
        Ok(object)
    }

    fn read_list(&mut self, walker: &mut Walker<impl BufRead>, steps: &[String]) -> Result<Node> {
        let mut list = Node {
            kind: JsonKind::List,
            ..Node::default()
        };
        walker.next_visible_byte()?;
        while walker.has_next(b']', list.length == 0)? {
            list.length += 1;
            list.inner = list.inner.meet(JsonKind::starting_with(walker.peek()?));
            walker.skip_value()?;
        }
        let is_named_for_rows = steps.last().is_some_and(|name| ROWS_NAMES.contains(&name.as_str()));
        let may_hold_rows =
            list.inner == JsonKind::Object || is_named_for_rows && (list.inner == JsonKind::List || list.length == 0);
        if may_hold_rows && self.lists.len() < MOST_LISTS {
            self.lists.push(RowList {
                steps: steps.to_vec(),
                items: list.inner,
                has_list_beside: false,
                siblings: Vec::new(),
            });
        }
        Ok(list)
    }
}
