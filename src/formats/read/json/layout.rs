//! Tells from the outline of a file's first object where its rows are. An object that shows no table is a row.

use foldhash::HashSet;

use super::outline::{JsonKind, Node, Outline, ROWS_NAMES, RowList};
use super::pointer;
use crate::model::message::{message, option, option_name};
use crate::model::{Code, Error, Result, names};

/// Names for the list that names or describes the columns.
const HEADER_NAMES: [&str; 4] = ["columns", "fields", "header", "headers"];
/// What only a page of an API's answer has beside its rows. These words are in lower case, without punctuation.
const PAGING_WORDS: &str = "currentpage hasmore hasnext hasnextpage nextcursor nextlink nextpage nextpagetoken \
    nexttoken odatanextlink pageinfo pagesize pagination paging perpage totalcount totalpages totalresults";
/// What says where a page stands, unless it is one field of a record among others.
const POSITION_WORDS: &str = "cursor limit next offset page pages prev previous skip";
/// What else an answer has beside its rows.
const ENVELOPE_WORDS: &str = "columns count errors fields included links message meta metadata odatacontext \
    odatacount ok schema status success total warnings";

pub enum Layout {
    /// Objects or lists, in the list that these steps lead to. With no steps, they stand at the top.
    Records(Vec<String>),
    /// `{"u1": {"n": 5}, "u2": {"n": 6}}`
    ById,
    /// `{"n": [5, 6]}`, or with pandas' index, `{"n": {"0": 5, "1": 6}}`
    Columns,
    /// `{"columns": ["n"], "data": [[5], [6]]}`, with the names of those two members.
    Split { names: String, rows: String },
}

impl Layout {
    pub const PLAIN: Self = Self::Records(Vec::new());

    pub fn of(outline: &Outline) -> Result<Self> {
        let object = &outline.object;
        let lists = candidates(outline);
        if outline.is_followed {
            return if lists.iter().copied().any(is_page) {
                wrapped(&lists)
            } else {
                Ok(Self::PLAIN)
            };
        }
        if let Some(split) = split(object) {
            Ok(split)
        } else if matches!(lists[..], [list] if is_in_envelope(list) && list.items != JsonKind::Null) {
            wrapped(&lists)
        } else if has_column_lists(object) && lists.iter().all(|list| list.items != JsonKind::Null)
            || has_indexed_columns(object)
        {
            Ok(Self::Columns)
        } else if has_records_by_id(object) && (lists.len() != 1 || !has_envelope_member(object)) {
            Ok(Self::ById)
        } else {
            wrapped(&lists)
        }
    }
}

fn is_among(name: &str, words: &str) -> bool {
    let folded = name.to_ascii_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    words.split(' ').any(|word| word == folded)
}

fn is_envelope_name(name: &str) -> bool {
    [PAGING_WORDS, POSITION_WORDS, ENVELOPE_WORDS]
        .into_iter()
        .any(|words| is_among(name, words))
}

fn has_envelope_member(object: &Node) -> bool {
    object.sample.iter().any(|(name, _)| is_envelope_name(name))
}

fn has_sibling(list: &RowList, words: &str) -> bool {
    list.siblings.iter().any(|name| is_among(name, words))
}

/// Whether all that is around the list is only there to carry it.
fn is_in_envelope(list: &RowList) -> bool {
    has_sibling(list, PAGING_WORDS) || list.siblings.iter().all(|name| is_envelope_name(name))
}

/// Whether one of several objects is a page around this list, and not a record that has it as a field.
fn is_page(list: &RowList) -> bool {
    let has_position = has_sibling(list, PAGING_WORDS) || has_sibling(list, POSITION_WORDS);
    let may_be_order = list.name() == "items" && has_sibling(list, "status total");
    let is_named_for_rows = ROWS_NAMES.contains(&list.name()) && !may_be_order;
    list.items != JsonKind::List && is_in_envelope(list) && (has_position || is_named_for_rows)
}

/// The lists that could be meant as the rows.
fn candidates(outline: &Outline) -> Vec<&RowList> {
    let mut lists = Vec::from_iter(&outline.lists);
    lists.retain(|list| list.items != JsonKind::Null || is_in_envelope(list));
    if lists
        .iter()
        .any(|list| list.steps == ["data"] || list.steps == ["rows"])
    {
        lists.retain(|list| list.steps != ["columns"] && list.steps != ["schema", "fields"]);
    }
    // An empty list is a rival only to such as `errors`.
    if lists
        .iter()
        .any(|list| list.items != JsonKind::Null && !is_envelope_name(list.name()))
    {
        lists.retain(|list| list.items != JsonKind::Null);
    }
    lists
}

fn wrapped(lists: &[&RowList]) -> Result<Layout> {
    match lists {
        [] => Ok(Layout::PLAIN),
        [list] if list.items != JsonKind::List || !list.has_list_beside => Ok(Layout::Records(list.steps.clone())),
        _ => Err(which_list(lists)),
    }
}

pub fn which_list(lists: &[&RowList]) -> Error {
    let pointers = Vec::from_iter(lists.iter().map(|list| pointer::spelled(&list.steps)));
    Code::BadFile.because(message!(
        "It is not clear where the JSON has its rows. Pass {} with the pointer to their list: {}. \
         To read each outermost object as one row, pass {} with no value.",
        option_name("records"),
        names::list(pointers.iter().map(String::as_str)),
        option("records", "")
    ))
}

fn members(object: &Node) -> impl Iterator<Item = &Node> {
    object.sample.iter().map(|(_, member)| member)
}

fn split(object: &Node) -> Option<Layout> {
    let lists = || object.sample.iter().filter(|(_, member)| member.kind == JsonKind::List);
    let (names, _) = lists().find(|(name, list)| HEADER_NAMES.contains(&name.as_str()) && list.length > 0)?;
    let (rows, _) = lists().find(|(name, list)| {
        ROWS_NAMES.contains(&name.as_str()) && (list.inner == JsonKind::List || list.length == 0)
    })?;
    Some(Layout::Split {
        names: names.clone(),
        rows: rows.clone(),
    })
}

/// Lists of one length, of which some hold plain cells.
fn has_column_lists(object: &Node) -> bool {
    let length = members(object).next().map(|first| first.length);
    object.inner == JsonKind::List
        && members(object).all(|list| list.kind == JsonKind::List && Some(list.length) == length)
        && members(object).any(|list| !matches!(list.inner, JsonKind::List | JsonKind::Object))
}

/// Objects with the same names, which are labels of rows: they are integers, or each object has values of one
/// kind, and as a record would not fit the others.
fn has_indexed_columns(object: &Node) -> bool {
    let Some(first) = members(object).next() else {
        return false;
    };
    let is_like_first = |other: &Node| other.kind == JsonKind::Object && other.names_hash == first.names_hash;
    let kinds_differ = members(object).fold(JsonKind::Null, |kind, column| kind.meet(column.inner)) == JsonKind::Mixed;
    let is_typed_by_column = kinds_differ
        && first.length > 1
        && !has_ids(object)
        && members(object).all(|column| column.inner != JsonKind::Mixed);
    let has_integer_labels = !first.has_words && (first.length > 0 || object.length > 1 && !has_ids(object));
    object.inner == JsonKind::Object && members(object).all(is_like_first) && (has_integer_labels || is_typed_by_column)
}

/// Whether each member's name has a digit, as ids have and few names of fields.
fn has_ids(object: &Node) -> bool {
    let has_digit = |name: &str| name.bytes().any(|byte| byte.is_ascii_digit());
    object.sample.iter().all(|(name, _)| has_digit(name))
}

/// Objects under ids, or objects that mostly have the fields of those before them.
fn has_records_by_id(object: &Node) -> bool {
    let fields = || members(object).flat_map(|record| &record.sample);
    let distinct = HashSet::from_iter(fields().map(|(name, _)| name)).len();
    let repeated = fields().count() - distinct;
    let later: usize = members(object).skip(1).map(|record| record.sample.len()).sum();
    let are_alike = 2 * repeated > later && members(object).all(|record| record.kind == JsonKind::Object);
    object.inner == JsonKind::Object && (has_ids(object) || are_alike)
}
