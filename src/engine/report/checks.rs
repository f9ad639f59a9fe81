//! Fails a job whose `expect` or `min_match` does not hold, and names the keys.

use super::summary::Summary;
use crate::engine::keys::shown;
use crate::model::error::counted;
use crate::model::join::Join;
use crate::model::message::{api_only, message};
use crate::model::side::{Side, Sides};
use crate::model::spec::Relationship;
use crate::model::{Code, Message, Result, names};

fn in_message(join: &Join, side: Side, key: &[u8]) -> String {
    format!("{:.200}", shown::to_json(join.key(), side, key))
}

pub fn expect(join: &Join, summary: &Summary) -> Result<()> {
    let Some(expected) = join.expect else { return Ok(()) };
    let is_unique = Sides {
        left: expected != Relationship::ManyToOne,
        right: expected != Relationship::OneToMany,
    };
    let mut faults = Vec::new();
    for side in Side::BOTH {
        let own = &summary.sides[side];
        let repeated = own.duplicate_keys + own.duplicate_null_keys;
        if is_unique[side] && repeated > 0 {
            let examples: Vec<_> = own
                .repeated
                .items()
                .map(|(key, rows)| format!("{} ({rows} rows)", in_message(join, side, key)))
                .collect();
            faults.push(format!(
                "{} has {}, such as {}",
                join.names[side],
                counted(repeated, ["repeated key", "repeated keys"]),
                examples.join(", ")
            ));
        }
    }
    if faults.is_empty() {
        return Ok(());
    }
    let detail = format!(
        "The join is not {}: {}. Remove the repeats, add a key, or change expect.",
        names::word(expected),
        faults.join("; and ")
    );
    Err(Code::ExpectationFailed
        .because(detail)
        .at(format!("{}/expect", join.pointer)))
}

pub fn min_match(join: &Join, summary: &Summary) -> Result<()> {
    let Some(least) = join.min_match else { return Ok(()) };
    for (side, least) in [(Side::Left, least.left), (Side::Right, least.right)] {
        let own = &summary.sides[side];
        let share = own.matched_rows as f64 / own.rows.max(1) as f64;
        let Some(least) = least.filter(|least| share < *least) else {
            continue;
        };
        let failure = |detail: Message| {
            Code::ExpectationFailed
                .because(detail)
                .at(format!("{}/min_match", join.pointer))
        };
        if own.rows == 0 {
            return Err(failure(message!(
                "There are no rows in {}, so the share that matches is less than {}. Check its file and its \
                 where, or leave min_match out.",
                &join.names[side],
                least.to_string()
            )));
        }
        let keys: Vec<_> = own.unmatched.items().map(|key| in_message(join, side, key)).collect();
        let detail = format!(
            "{} of the {} of {} match, which is less than {least}. {} a null key. Unmatched keys include: {}.",
            own.matched_rows,
            counted(own.rows, ["row", "rows"]),
            join.names[side],
            counted(own.null_key_rows, ["has", "have"]),
            if keys.is_empty() {
                "none".into()
            } else {
                keys.join(", ")
            }
        );
        let advice = api_only(" Run it with \"report\": true and no min_match to see what would help.");
        return Err(failure(message!("{}{}", detail, advice)));
    }
    Ok(())
}
