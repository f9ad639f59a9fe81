tables:
  sales: "id,qty,day\n1,3,2026-01-01\n2,1,2026-01-02\n3,2,2026-01-04\n"
jobs:
  # The sum of PostgreSQL's 32-bit integers is an integer, wherever they were computed.
  - name: in a WITH query
    job: {sql: "WITH a AS (SELECT CASE WHEN qty > 1 THEN 1 ELSE 0 END f FROM sales) SELECT 100 * sum(f) / count(*) AS n FROM a"}
    gives: "n\n66\n"
  - {name: in VALUES, job: {sql: "SELECT sum(v) / 2 AS n FROM (VALUES (1), (NULL), (2)) t(v)"}, gives: "n\n1\n"}
  - {name: in a union, job: {sql: "SELECT sum(v) / 2 AS n FROM (SELECT 1 AS v UNION ALL SELECT qty::int FROM sales) t"}, gives: "n\n3\n"}
  - name: by an aggregate
    job: {sql: "SELECT sum(v) / 4 AS n FROM (SELECT max(CASE WHEN qty > 1 THEN 3 ELSE 1 END) AS v FROM sales GROUP BY id) t"}
    gives: "n\n1\n"
  - name: by a window
    job: {sql: "SELECT sum(a) / 3 AS a, sum(b) / 3 AS b FROM (SELECT ntile(2) OVER (ORDER BY id) AS a, lag(1) OVER (ORDER BY id) AS b FROM sales) t"}
    gives: "a,b\n1,0\n"
  - {name: by a scalar subquery, job: {sql: "SELECT sum((SELECT 1)) / 2 AS n FROM sales"}, gives: "n\n1\n"}
  - {name: as the items of a list, job: {sql: "SELECT sum(v) / 2 AS n FROM unnest(ARRAY[1, 2]) v"}, gives: "n\n1\n"}
  - {name: as days between dates, job: {sql: "SELECT sum(day - DATE '2026-01-01') / 3 AS n FROM sales"}, gives: "n\n1\n"}
  - name: but not where one part of a union has 64 bits
    job: {sql: "SELECT round(sum(v) / 2, 1) AS n FROM (SELECT 1 AS v UNION ALL SELECT qty FROM sales) t"}
    gives: "n\n3.5\n"
  - {name: nor for counts, job: {sql: "SELECT round(sum(v) / 2, 1) AS n FROM (SELECT count(*) AS v FROM sales) t"}, gives: "n\n1.5\n"}
