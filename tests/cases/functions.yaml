tables:
  memos: "id,zone,note\n1,Europe/Berlin,\"{\"\"n\"\": [1, 2]}\"\n2,America/New_York,oops\n"
jobs:
  - name: arrows take parts of lists and structs
    job:
      from: {rows: [{o: [{k: 1, tags: [p, q]}, {k: 2, tags: []}], name: k}]}
      select:
        - {expr: "o -> 0 ->> 'k'", as: a}
        - {expr: "(o -> -1 -> 'k') + 1", as: b}
        - {expr: "o -> 0 -> 'tags' ->> 1", as: c}
        - {expr: "o -> 2 ->> 'k'", as: d}
        - {expr: "o -> 0 ->> 'nope'", as: e}
        - {expr: "o ->> 'k'", as: f}
        - {expr: "o -> 1 ->> name", as: g}
        - {expr: "o -> 1 ->> 'tags'", as: h}
    gives: "a,b,c,d,e,f,g,h\n1,3,q,,,,2,[]\n"
  - name: text that is not JSON fails
    job:
      from: memos
      select:
        - {expr: "note ->> 'n'", as: a}
    fails: {code: bad_value, detail: "cannot be read as json"}
  - name: unless it is tried
    job:
      from: memos
      select:
        - {expr: "id + 0", as: a}
        - {expr: "TRY_CAST(note AS json) -> 'n' ->> -1", as: b}
    gives: "a,b\n1,2\n2,\n"
  - name: JSON is not compared as text
    job:
      from: memos
      select:
        - {expr: "note::jsonb -> 'n' = '1'", as: a}
    fails: {code: invalid_expression, detail: "->>"}
  - name: nor merged as text
    job:
      from: memos
      select:
        - {expr: "note::jsonb || '{}'", as: a}
    fails: {code: invalid_expression, detail: "does not merge JSON"}
  - name: skipped, repeated and far times in the zone of each row
    job:
      from: memos
      select:
        - {expr: "(TIMESTAMP '2026-03-29 02:30' AT TIME ZONE zone)::time", as: a}
        - {expr: "(TIMESTAMP '2026-10-25 02:30' AT TIME ZONE zone)::time", as: b}
        - {expr: "(TIMESTAMP '9999-07-01 12:00' AT TIME ZONE zone)::time", as: c}
        - {expr: "to_timestamp(0) AT TIME ZONE zone", as: d}
    gives: "a,b,c,d\n01:30:00,01:30:00,10:00:00,1970-01-01T01:00:00\n06:30:00,06:30:00,16:00:00,1969-12-31T19:00:00\n"
  - name: an offset in quotes has two signs
    job:
      from: memos
      select:
        - {expr: "TIMESTAMP '2026-01-01' AT TIME ZONE '+01:00'", as: a}
    fails: {code: invalid_expression, detail: "INTERVAL '1 hour'"}
  - name: an abbreviation has two meanings
    job:
      from: memos
      select:
        - {expr: "TIMESTAMP '2026-07-01' AT TIME ZONE 'CET'", as: a}
    fails: {code: invalid_expression, detail: "names no time zone"}
  - name: a truncated date could be converted either way
    job:
      from: memos
      select:
        - {expr: "date_trunc('month', DATE '2026-07-09') AT TIME ZONE zone", as: a}
    fails: {code: invalid_expression, detail: "x::timestamptz"}
  - name: intervals as TPC-H and TPC-DS write them
    job:
      from: memos
      select:
        - {expr: "DATE '1998-12-01' - INTERVAL '90' day (3)", as: a}
        - {expr: "(CAST('2000-01-27' AS date) + 30 days)", as: b}
    gives: "a,b\n1998-09-02,2000-02-26\n1998-09-02,2000-02-26\n"
  - name: rows of two lengths
    job:
      from: memos
      select:
        - {expr: "(id, zone) IN ((1, 'x'), (1, 'x', 2))", as: a}
    fails: {code: invalid_expression, detail: "as many values"}
  - name: a pattern with Hive's escapes
    job:
      from: memos
      select:
        - {expr: "note RLIKE '\\\\d'", as: a}
    fails: {code: invalid_expression, detail: "Two backslashes"}
  - name: a function of Hive's that joind spells otherwise
    job:
      from: memos
      select:
        - {expr: "get_json_object(note, '$.n')", as: a}
    fails: {code: invalid_expression, detail: "->>"}
  - name: a subquery is pointed to sql
    job:
      from: memos
      select:
        - {expr: "(SELECT 1)", as: a}
    fails: {code: invalid_expression, detail: "only the field sql"}
  - name: a form that SQL lacks too
    job: {sql: "SELECT note SIMILAR TO 'a' FROM memos"}
    fails: {code: invalid_expression, detail: is not supported}
  - name: a subquery of many rows has its own way out
    job: {sql: SELECT (SELECT id FROM memos)}
    fails: {code: bad_value, detail: "gave 2 rows. Add LIMIT 1"}
  - name: a field of a date is no integer in a subquery's column
    job: {sql: "SELECT y / 4 = 506.5 AS a FROM (SELECT EXTRACT(year FROM DATE '2026-01-31') AS y) t"}
    gives: "a\ntrue\n"
