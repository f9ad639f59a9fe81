//! Random expressions over every documented operator, cast and function, and the table that they read.

use fastrand::Rng;

/// A letter stands for each type: integer, numeric, float, text, boolean, date, timestamp (s), timestamptz (z),
/// time (h), interval (v) and list of text.
pub const TYPES: &str = "infftbdszhvlnitb";

pub struct Column {
    pub name: &'static str,
    /// Its type in joind and in PostgreSQL.
    pub types: [&'static str; 2],
    /// An empty one is null.
    pub values: &'static [&'static str],
}

const fn column(name: &'static str, types: [&'static str; 2], values: &'static [&'static str]) -> Column {
    Column { name, types, values }
}

pub const ROWS: usize = 12;

#[rustfmt::skip]
pub const COLUMNS: [Column; 14] = [
    column("i1", ["integer", "bigint"], &["0", "1", "-1", "2", "7", "-3", "", "12", "100"]),
    column("i2", ["integer", "bigint"], &["9223372036854775807", "3", "-9223372036854775808", "0", "2147483648", "9007199254740993", "-40", ""]),
    column("n1", ["decimal", "numeric(10,2)"], &["0.00", "2.50", "-2.50", "0.01", "99999999.99", "", "3.50", "-0.05", "1.00", "17.25"]),
    column("n2", ["decimal", "numeric(24,6)"], &["0.000001", "123456789012345678.901234", "-7.000000", "0.333333", "", "1.000500", "10.000000"]),
    column("f1", ["float", "float8"], &["0.1", "2.5", "-3.5", "1e300", "0", "", "NaN", "-Infinity", "5e-324", "16777217", "-0.0"]),
    column("t1", ["text", "text"], &["Graz", " a b ", "Zürich", "", "50%_\\x", "straße ΟΔΟΣ", "a,b,,c", "x\ny", "007", "😀é"]),
    column("t2", ["text", "text"], &["a", "12", "2026-01-31", "-1.50", "", "true", "%a_"]),
    column("b1", ["boolean", "boolean"], &["true", "false", "", "true", "false"]),
    column("d1", ["date", "date"], &["2026-01-31", "0001-01-01", "9999-12-31", "2024-02-29", "", "1969-12-31", "2021-01-03"]),
    column("d2", ["date", "date"], &["2000-01-01", "2026-01-31", "1582-10-10", "", "2262-04-12"]),
    column("s1", ["timestamp", "timestamp"], &["2026-01-31 09:30:00", "9999-12-31 23:59:59.999999", "0001-01-01 00:00:00", "", "1969-12-31 23:59:59.5", "2024-02-29 00:00:00", "2025-03-03 09:30:00"]),
    column("s2", ["timestamp", "timestamp"], &["2026-01-31 00:00:00", "2026-02-05 12:00:00.25", "", "1600-06-15 01:02:03"]),
    column("z1", ["timestamptz", "timestamptz"], &["2026-01-31 23:30:00-05:00", "1970-01-01 00:00:00Z", "", "9999-12-31 00:00:00+01:00", "2026-03-29 01:59:59.999+02:00"]),
    column("h1", ["time", "time"], &["09:30:00", "00:00:00", "23:59:59.999999", "", "12:00:00.5"]),
];

/// Leaves, with `;` between them. `c` is a small count, `p` a regular expression, `k` a pattern of LIKE, `e` a
/// field, `u` a unit of time, `w` a time zone, `x` a timestamp to convert, `j` JSON and `y` a key or an index of that.
fn leaves(ty: char) -> &'static str {
    match ty {
        'i' => "i1;i1;i1;i2;0;1;2;7;10;(-3);2147483647;9223372036854775807;NULL::bigint",
        'c' => "0;1;2;3;5;(-1);(-2);i1::int",
        'n' => "n1;n1;n1;n2;n2;0.1;2.5;0.5;(-1.005);100.00;1e3;1.5e-3;3.0;12345678901234567890.123;NULL::numeric",
        'f' => "f1;f1;f1;0.1::float;2.5::float8;1e308::float;'Infinity'::float;0.1::real;3::double precision",
        't' => r"t1;t1;t1;t2;t2;''::text;'a'::text;' '::text;','::text;'ß'::text;'ra'::text;'1e2'::text;NULL::text",
        'b' => "b1;b1;true;false;NULL::boolean",
        'd' => "d1;d1;d2;DATE '2026-03-31';DATE '9999-12-31';'0001-01-01'::date",
        's' => {
            "s1;s1;s2;TIMESTAMP '2026-01-31 09:30:00';TIMESTAMP '9999-12-31';'2026-01-31T09:30:00.1234565'::timestamp"
        }
        'z' => "z1;z1;TIMESTAMPTZ '2026-01-31 09:30:00+05:30';'2026-01-31'::timestamptz",
        'h' => "h1;h1;TIME '23:00';'01:02:03.5'::time",
        'v' => {
            "INTERVAL '7 days';INTERVAL '12 hours';INTERVAL '1 month';INTERVAL '-1 year 2 mons';INTERVAL '1.5 days';\
             INTERVAL '1 day -01:00:00';INTERVAL '0.5 seconds';INTERVAL '2' day;INTERVAL '30 days';INTERVAL 'P1M2DT3H'"
        }
        'l' => "ARRAY['a', 'b'];ARRAY['', NULL, 'a b'];'{a,Graz}'::text[];NULL::text[]",
        'p' => r"'a';'^.';'[a-z]+';'(a)|(b)';'b*';'(.)(r)?';'.$';'\s';'';'x.y';'[0-9]{2}'",
        'k' => r"'%';'_a%';'G%';'%\%%';'%a_';'%a%b%';'%r%%z%';'%,%,%,%';'x_y';'z%';'%\\%';'\G%';t2",
        'e' => {
            "year;month;day;hour;minute;second;milliseconds;microseconds;epoch;dow;isodow;doy;week;quarter;isoyear;decade;century;millennium"
        }
        'u' => "year;month;day;hour;minute;second;milliseconds;week;quarter;decade;century;millennium",
        'w' => {
            "'Europe/Berlin';'America/New_York';'Australia/Lord_Howe';'Etc/GMT+5';'utc';INTERVAL '-90 minutes';\
             (CASE WHEN b1 THEN 'Asia/Kathmandu' WHEN NOT b1 THEN 'America/Santiago' END)"
        }
        'x' => {
            "s1;s2;TIMESTAMP '2026-03-29 02:30';TIMESTAMP '2026-10-25 02:30';TIMESTAMP '2026-11-01 01:30';\
             TIMESTAMP '2400-03-26 02:30';TIMESTAMP '9000-07-01'"
        }
        'j' => {
            r#"'{"a": 1, "a": [1.50, null, {"b" : 1e2}], "": "\u00e9\n"}'::json;' [[1,2], "a", -0, true] '::json;
            '{"bb":{"a":null},"a":["x\"",{}],"12":1.5e1}'::jsonb;'[{"a": "b"}, 2]'::jsonb;'"a"'::json;'5'::jsonb;NULL::json"#
        }
        'y' => "'a';'a';'bb';'';'0';0;1;2;(-1);(-9);t2;i1::int",
        'o' => "=;<>;<;<=;>;>=;!=",
        other => panic!("no type {other}"),
    }
}

/// Forms, with `;` between them. `{x}` is an operand of type x. `{a}` is of any type, the same throughout a form,
/// and `{m}` is any number. Where PostgreSQL spells a form otherwise, that follows `=>`, with operands by position.
fn forms(ty: char) -> &'static str {
    match ty {
        'i' => {
            "{i} + {i};{i} - {i};{i} * {i};{i} / {i};{i} % {i};- {i};abs({i});{m}::bigint;{m}::integer;{m}::smallint;\
             {t}::bigint;{b}::int;{d} - {d};length({t});char_length({t});octet_length({t});strpos({t}, {t});ascii({t});\
             position({t} IN {t});levenshtein({t}, {t});array_length({l}, {c});cardinality({l});{i} & {i};{i} | {i};\
             mod({i}, {i});({i}) DIV ({i})=>({0}) / ({1});instr({t}, {t})=>strpos({0}, {1});if({b}, {i}, {i})=>CASE WHEN {0} THEN {1} ELSE {2} END;\
             TRY_CAST({t} AS integer)=>CASE WHEN pg_input_is_valid({0}, 'integer') THEN CAST({0} AS integer) END"
        }
        'n' => {
            "{n} + {n};{n} - {i};{n} * {n};{i} * {n};{n} / {n};{i} / {n};{n} / {i};{n} % {n};- {n};abs({n});{m}::numeric;\
             {m}::numeric(12,3);CAST({m} AS decimal(5));{t}::numeric;round({n});round({n}, {c});round({i}, {c});trunc({n});\
             trunc({n}, {c});ceil({n});floor({n});sqrt({n});exp({n});ln({n});log10({n});power({n}, {c});power({n}, {n});\
             EXTRACT({e} FROM {s});EXTRACT({e} FROM {d});EXTRACT({e} FROM {z});EXTRACT({e} FROM {v});EXTRACT({e} FROM {h});\
             sign({n});ceiling({n});mod({n}, {i});log({n});log({n}, {n});year({d})=>EXTRACT(year FROM {0});\
             coalesce({i}, {n});greatest({n}, {i});nullif({i}, {n})"
        }
        'f' => {
            "{f} + {m};{m} - {f};{f} * {m};{m} / {f};- {f};abs({f});{m}::float;{m}::real;{t}::float;round({f});round({i});\
             trunc({f});ceil({f});floor({i});sqrt({f});sqrt({i});exp({f});ln({f});log10({i});power({f}, {m});power({i}, {c});\
             date_part('{e}', {s});date_part('{e}', {v});date_part('{e}', {d});coalesce({m}, {f});least({f}, {m});\
             sign({f});sign({i});pow({i}, {c});log({i});+ '1.5'"
        }
        't' => {
            r"{t} || {t};{t} || {m};{d} || {t};{m}::text;{b}::text;{d}::text;{v}::text;{l}::text;{t}::varchar(3);upper({t});
            lower({t});initcap({t});trim({t});btrim({t}, {t});ltrim({t}, {t});rtrim({t});trim(LEADING {t} FROM {t});
            lpad({t}, {c}, {t});rpad({t}, {c});concat({t}, {m}, {b});concat_ws({t}, {t}, {i}, {d});left({t}, {c});
            right({t}, {c});substr({t}, {c});substr({t}, {c}, {c});substring({t} FROM {c} FOR {c});split_part({t}, {t}, {c});
            replace({t}, {t}, {t});translate({t}, {t}, {t});repeat({t}, {c});reverse({t});chr({c} + 65);
            regexp_replace({t}, {p}, {t});regexp_replace({t}, {p}, '<\1\&$1>', 'g');regexp_replace({t}, {p}, '-', 'gin');
            ({l})[{c}];array_to_string({l}, {t});array_to_string({l}, '+', {t});
            md5({t});encode(sha256({t}), 'hex')=>encode(sha256(convert_to({0}, 'UTF8')), 'hex');({t})::char(3)::text;
            encode(repeat({t}, 19), 'base64')=>encode(convert_to(repeat({0}, 19), 'UTF8'), 'base64');
            {j}::text;{j}::jsonb::text;{j} ->> {y};({j} -> {y})::text;{j} -> {y} ->> {y};({l}) ->> ({c})=>to_json({0}) ->> ({1});
            to_char({s}, '%Y-%m %H:%M')=>to_char({0}, 'YYYY-MM HH24:MI')"
        }
        'b' => {
            "{a} {o} {a};{a} {o} {a};{m} {o} {m};{d} {o} {s};{s} {o} {z};{s} - {s} {o} {v};{d} {o} '2026-01-31';{m} {o} '7';\
             {s} {o} '2026-01-31 09:30';{b} AND {b};{b} OR {b};NOT {b};{a} IS NULL;{a} IS NOT NULL;{b} IS TRUE;{b} IS NOT FALSE;\
             {b} IS UNKNOWN;{a} IS DISTINCT FROM {a};{m} IS NOT DISTINCT FROM {m};{a} IS DISTINCT FROM {a} OR {b};\
             {a} BETWEEN {a} AND {a};{m} NOT BETWEEN {m} AND {m};{a} IN ({a}, {a});{m} NOT IN ({m}, {m}, {m});\
             {i} IN (1, 2, NULL);{t} = ANY({l});{t} {o} ALL({l});{t} LIKE {k};{t} NOT ILIKE {k};{t} LIKE {k} ESCAPE 'a';\
             {t} ~ {p};{t} !~* {p};{b} = {t} ~ {p};regexp_like({t}, {p}, 'i');starts_with({t}, {t});{l} @> {l};{l} && {l};{t}::boolean;\
             ends_with({t}, {t})=>starts_with(reverse({0}), reverse({1}));isnan({f})=>(({0}) = 'NaN');\
             array_has({l}, {t})=>(array_remove({0}, NULL) @> CASE WHEN ({1}) IS NOT NULL THEN ARRAY[{1}] END);\
             ({i}, {t}) {o} ({i}, {t});({c}, {c}, {m}) {o} ({c}, {c}, {m});({c}, {b}) NOT IN (({c}, {b}), ({c}, {b}));\
             ({c}, {b}) IS DISTINCT FROM ({c}, {b});(({t}) NOT RLIKE {p})=>(({0}) !~ {1});\
             ({d}) + ({v}) {o} {s};({d}) - ({v}) {o} '2026-01-24 01:00'"
        }
        'd' => {
            "{d} + {c};{d} - {c};{s}::date;{z}::date;{t}::date;make_date({c} + 2020, {c}, {c} + 28);\
             to_date(({d})::text, '%Y-%m-%d')=>to_date(({0})::text, 'YYYY-MM-DD')"
        }
        's' => {
            "{s} + {v};{s} - {v};{v} + {s};(({d}) + ({v}))::timestamp;{d} + {h};{d}::timestamp;{z}::timestamp;{t}::timestamp;\
             {s}::timestamp(0);date_trunc('{u}', {s});date_trunc('{u}', {d})::timestamp;coalesce({d}, {s});\
             to_timestamp({m})::timestamp;({s})::text::timestamp;\
             ({z}) AT TIME ZONE {w};{x}::timestamptz AT TIME ZONE {w};to_timestamp({c}) AT TIME ZONE {w}"
        }
        'z' => {
            "{z} + {v};{z} - {v};{s}::timestamptz;{d}::timestamptz;date_trunc('{u}', {z});greatest({z}, {s});{x} AT TIME ZONE {w}"
        }
        'h' => "{h} + {v};{h} - {v};{s}::time;{h}::time(0)",
        'v' => {
            "{s} - {s};{z} - {z};{s} - {d};{h} - {h};{v} + {v};{v} - {v};- {v};{v} * {m};{i} * {v};{v} / {m};({v})::text::interval"
        }
        'l' => {
            "string_to_array({t}, {t});string_to_array({t}, ',', {t});regexp_match({t}, {p});ARRAY[{t}, {t}];{l} || {l};{l} || {t};({l})[{c}:{c}]"
        }
        _ => "",
    }
}

const FORMS_OF_ANY_TYPE: &str = "CASE WHEN {b} THEN {a} ELSE {a} END;CASE {i} WHEN {i} THEN {a} WHEN {m} THEN {a} END;\
    coalesce({a}, {a});nullif({a}, {a});greatest({a}, {a});least({a}, {a}, {a})";

/// An expression as joind and as PostgreSQL spell it.
pub type Spellings = [String; 2];

fn pick<'a>(random: &mut Rng, choices: &'a str) -> &'a str {
    random.choice(choices.split(';').collect::<Vec<_>>()).unwrap().trim()
}

pub fn any_type(random: &mut Rng) -> char {
    random.choice(TYPES.chars().collect::<Vec<_>>()).unwrap()
}

pub fn expression(random: &mut Rng, ty: char, depth: u32) -> Spellings {
    if depth == 0 || forms(ty).is_empty() {
        let leaf = pick(random, leaves(ty));
        return [leaf.into(), leaf.into()];
    }
    let (form, any) = if random.u8(..8) == 0 {
        (pick(random, FORMS_OF_ANY_TYPE), ty)
    } else {
        (pick(random, forms(ty)), any_type(random))
    };
    let (own, theirs) = form
        .split_once("=>")
        .map_or((form, None), |(own, theirs)| (own, Some(theirs)));
    let mut pieces = own.split(['{', '}']);
    let mut spellings = [(); 2].map(|()| String::new());
    let mut their_operands = Vec::new();
    while let Some(text) = pieces.next() {
        spellings.iter_mut().for_each(|spelling| spelling.push_str(text));
        let operand_type = match pieces.next().map(|letter| letter.parse().unwrap()) {
            None => break,
            Some('a') => any,
            Some('m') => random.choice(['i', 'n', 'f']).unwrap(),
            Some(ty) => ty,
        };
        let operand_depth = random.u32(..depth);
        let mut operand = expression(random, operand_type, operand_depth);
        // Without parentheses, the two must also agree on precedence.
        if operand_depth > 0 && !forms(operand_type).is_empty() && (theirs.is_some() || random.u8(..4) > 0) {
            operand = operand.map(|spelling| format!("({spelling})"));
        }
        spellings
            .iter_mut()
            .zip(&operand)
            .for_each(|(spelling, operand)| spelling.push_str(operand));
        their_operands.push(operand[1].clone());
    }
    if let Some(theirs) = theirs {
        let fill = |text: String, (n, operand): (usize, &String)| text.replace(&format!("{{{n}}}"), operand);
        spellings[1] = their_operands.iter().enumerate().fold(theirs.into(), fill);
    }
    spellings
}
