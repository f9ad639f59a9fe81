//! Right or refused, over seeded files. One table is written as people of many places write it, and another has values
//! that only look like such spellings.

use chrono::NaiveDate;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::app::{App, Client};

struct Sale {
    cents: i64,
    day: NaiveDate,
}

fn plain(cents: i64) -> String {
    format!(
        "{}{}.{:02}",
        if cents < 0 { "-" } else { "" },
        cents.abs() / 100,
        cents.abs() % 100
    )
}

/// How one file writes its cells.
struct Locale {
    delimiter: char,
    mark: char,
    group: &'static str,
    /// With `#` for the digits.
    positive: &'static str,
    negative: &'static str,
    has_cents: bool,
    date: &'static str,
}

impl Locale {
    fn new(rng: &mut Rng) -> Self {
        let (mark, group) = *rng
            .choice(&[('.', ""), ('.', ","), ('.', "'"), (',', ""), (',', "."), (',', " ")])
            .unwrap();
        let signs = [
            ("#", "-#"),
            ("+#", "-#"),
            ("#", "(#)"),
            ("#", "#-"),
            ("$#", "-$#"),
            ("# €", "-# €"),
            ("EUR #", "EUR -#"),
        ];
        let (positive, negative) = *rng.choice(&signs).unwrap();
        let dates = [
            "%F",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%-d.%-m.%Y",
            "%d/%m/%y",
            "%-d %b %Y",
            "%B %-d, %Y",
            "%Y/%m/%d",
        ];
        Self {
            delimiter: *rng.choice(&[',', ';', '\t']).unwrap(),
            mark,
            group,
            positive,
            negative,
            // With none, `3.120` is the same file as one of thousandths.
            has_cents: rng.bool() || group == ".",
            date: rng.choice(&dates).unwrap(),
        }
    }

    fn amount(&self, cents: i64) -> String {
        let mut digits = (cents.abs() / 100).to_string();
        for position in (1..digits.len()).rev().skip(2).step_by(3) {
            digits.insert_str(position, self.group);
        }
        if self.has_cents {
            digits += &format!("{}{:02}", self.mark, cents.abs() % 100);
        }
        (if cents < 0 { self.negative } else { self.positive }).replace('#', &digits)
    }

    fn line(&self, cells: [&str; 3]) -> String {
        let quote = |cell: &str| {
            if cell.contains(self.delimiter) {
                format!("\"{cell}\"")
            } else {
                cell.into()
            }
        };
        cells.map(quote).join(&self.delimiter.to_string()) + "\n"
    }

    fn file(&self, sales: &[Sale], rng: &mut Rng) -> String {
        let header = self.line(["shop", "amount", "day"]);
        let mut file = header.clone();
        for (number, sale) in sales.iter().enumerate() {
            if number > 0 && rng.u8(..20) == 0 {
                file += &header;
            }
            file += &self.line([
                &format!("s{number}"),
                &self.amount(sale.cents),
                &sale.day.format(self.date).to_string(),
            ]);
        }
        if rng.bool() {
            file += &self.line(["Total", &self.amount(sales.iter().map(|sale| sale.cents).sum()), ""]);
        }
        file
    }
}

/// The job's result. Where it is refused, its doubt is settled as `read` says, and the job is run again.
fn right_or_settled(client: &Client, job: &Value, read: &Value) -> (String, bool) {
    let answer = client.call("POST", "/v1/jobs", job.to_string());
    if answer.status == 202 {
        return (client.result(&client.ended(&answer.json())).text(), false);
    }
    assert_eq!(
        answer.code(),
        "ambiguous_values",
        "{} of {}",
        answer.text(),
        client.content("t")
    );
    client
        .call("PATCH", "/v1/datasets/t", json!({"read": read}).to_string())
        .ok();
    (client.result(&client.run(job)).text(), true)
}

#[test]
fn a_table_in_any_spelling_gives_the_right_answer_or_a_question() {
    let app = App::start(&[]);
    let mut refusals = 0;
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let locale = Locale::new(&mut rng);
        let unit = if locale.has_cents { 1 } else { 100 };
        let most = 10_i64.pow(rng.u32(4..9)) / unit;
        let sale = |number| Sale {
            // Whole numbers that all have a plus are codes.
            cents: rng.i64(1..most) * unit * if number == 1 { -1 } else { 1 },
            day: NaiveDate::from_ymd_opt(rng.i32(2001..2030), rng.u32(1..=12), rng.u32(1..=14)).unwrap(),
        };
        let sales = Vec::from_iter((0..3 + seed % 9).map(sale));
        let file = locale.file(&sales, &mut rng);
        app.upload("t", &file);
        let rows = sales.iter().map(|sale| format!("{},{}\n", plain(sale.cents), sale.day));
        app.upload("clean", "amount,day\n".to_owned() + &String::from_iter(rows));

        let shops = |order: &dyn Fn(&Sale) -> i64| {
            let mut numbers = Vec::from_iter(0..sales.len());
            numbers.sort_by_key(|number| order(&sales[*number]));
            "shop\n".to_owned() + &String::from_iter(numbers.iter().map(|number| format!("s{number}\n")))
        };
        let ordered = |column| json!({"from": {"query": {"from": "t", "order_by": [column]}}, "select": ["shop"]});
        let joined = json!([{"dataset": "clean", "type": "semi", "on": ["amount", "day"]}]);
        let checks = [
            (
                json!({"from": "t", "group_by": [], "select": [{"expr": "sum(amount)::numeric(20, 2)", "as": "s"}]}),
                format!("s\n{}\n", plain(sales.iter().map(|sale| sale.cents).sum())),
            ),
            (ordered("amount"), shops(&|sale| sale.cents)),
            (ordered("day"), shops(&|sale| sale.day.to_epoch_days().into())),
            (json!({"from": "t", "joins": joined, "select": ["shop"]}), shops(&|_| 0)),
        ];
        let read = json!({"decimal.amount": locale.mark, "date_format.day": locale.date});
        for (job, expected) in checks {
            let (result, was_refused) = right_or_settled(&app, &job, &read);
            assert_eq!(result, expected, "seed {seed}: {job} on\n{file}");
            refusals += usize::from(was_refused);
        }
    }
    assert!((10..75).contains(&refusals), "{refusals}");
}

#[test]
fn a_clean_file_is_never_refused_and_keeps_its_cells() {
    let app = App::start(&[]);
    let columns: [&[&str]; 14] = [
        &["Total", "Shell", "Sum 41", "Average Joe", "Mean Well"],
        &["NA", "DE", "N/A", "None"],
        &["007", "12", "0042", "90210"],
        &["12A", "3B", "14K", "7C"],
        &["+4930123", "+33123456789", "+1 555 0100"],
        &["1.2.3", "1.10.0", "2024.1.5"],
        &["10.0.0.1", "192.168.100.200"],
        &["May", "June", "March", "April Jones"],
        &["12 Main St", "5 High Rd", "221b Baker Street"],
        &["1.50", "2.25", "10.00", "-3.10"],
        &["1.5", "2.25", "10.0", "0.125", "3.125"],
        &["2026-01-31", "1999-12-01"],
        &["1e+03", "2.5e-07", "12"],
        &["#1", "#ff0000", "#N"],
    ];
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let mut chosen = Vec::from(columns);
        rng.shuffle(&mut chosen);
        chosen.truncate(4);
        let mut file = "c0,c1,c2,c3,n\n".to_owned();
        for row in 0..rng.usize(5..60) {
            // Each column has all its values, since a few alone may be of another kind.
            let cells = chosen.iter().map(|values| {
                values[if row < values.len() {
                    row
                } else {
                    rng.usize(..values.len())
                }]
            });
            file += &format!("{},{}\n", Vec::from_iter(cells).join(","), 1000 + row);
        }
        assert_eq!(app.upload("t", &file)["warnings"], json!([]), "{file}");
        assert_eq!(app.content("t"), file);
        let names = ["c0", "c1", "c2", "c3"];
        let joins = json!([{"dataset": "t", "as": "again", "type": "semi", "on": names}]);
        let job = json!({"from": "t", "joins": joins, "distinct": true, "order_by": names});
        assert_eq!(app.run(&job)["result"]["rows"], file.lines().count() - 1, "{file}");
    }
}
