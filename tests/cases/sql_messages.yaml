tables:
  shops: "id,town\n1,Oslo\n2,Lund\n"
jobs:
  - {name: current_date, job: {sql: "SELECT current_date"}, fails: {code: invalid_expression, detail: in params}}
  - {name: current_timestamp, job: {from: shops, where: "current_timestamp > '2026-01-01'"}, fails: {detail: in params}}
  - {name: now, job: {sql: "SELECT now()"}, fails: {detail: in params}}
  - {name: user may be a column, job: {sql: "SELECT user FROM shops"}, fails: {detail: double quotes}}
  - {name: a long number beside an integer, job: {sql: "SELECT $x + 1", params: {x: "12345678901234567.89"}}, fails: {detail: "$x::numeric"}}
  - {name: which then works, job: {sql: "SELECT $x::numeric + 1 AS n", params: {x: "12345678901234567.89"}}, gives: "n\n12345678901234568.89\n"}
  - {name: a count of distinct pairs, job: {sql: "SELECT count(DISTINCT id, town) FROM shops"}, fails: {detail: "(SELECT DISTINCT a, b"}}
  - {name: in parentheses, job: {sql: "SELECT count(DISTINCT (id, town)) FROM shops"}, fails: {detail: "(SELECT DISTINCT a, b"}}
  - {name: which then works too, job: {sql: "SELECT count(*) AS n FROM (SELECT DISTINCT id, town FROM shops)"}, gives: "n\n2\n"}
  - {name: a function that reads files, job: {sql: "SELECT * FROM read_parquet('a.parquet')"}, fails: {detail: Give a file}}
  - {name: another function in FROM, job: {sql: "SELECT * FROM jsonb_each('{}')"}, fails: {detail: unnest of a list}}
  - {name: a row that equals a subquery, job: {sql: "SELECT 1 FROM shops WHERE (id, town) = (SELECT 1, 'Oslo')"}, fails: {detail: "IN (SELECT …), or EXISTS"}}
  - {name: Hive's array, job: {sql: "SELECT array(1, 2)"}, fails: {detail: "ARRAY[1, 2]"}}
  - {name: a parameter with a colon, job: {sql: "SELECT 1 FROM shops WHERE id = :x"}, fails: {detail: Write $x}}
  - {name: a variable of Hive, job: {sql: "SELECT ${hiveconf:x}"}, fails: {column: 8, detail: in params}}
  - {name: a template, job: {sql: "SELECT * FROM {{ ref('shops') }}"}, fails: {column: 15, detail: write its name}}
  - {name: grouping__id, job: {sql: "SELECT grouping__id FROM shops GROUP BY town WITH ROLLUP"}, fails: {detail: "grouping(…)"}}
  - {name: a star with EXCEPT, job: {sql: "SELECT * EXCEPT (id) FROM shops"}, fails: {column: 8, detail: List the columns}}
  - {name: or with EXCLUDE, job: {sql: "SELECT s.* EXCLUDE id FROM shops s"}, fails: {detail: List the columns}}
  - {name: a last comma, job: {sql: "SELECT id, FROM shops"}, fails: {column: 10, detail: this comma}}
  - name: an aggregate of outer columns
    job: {sql: "SELECT (SELECT 1 FROM shops b WHERE b.id = max(a.id)) FROM shops a"}
    fails: {detail: "groups first, in WITH"}
  - {name: an aggregate of its own columns, job: {sql: "SELECT 1 FROM shops WHERE id = max(id)"}, fails: {detail: HAVING}}
