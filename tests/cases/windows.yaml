tables:
  takings?type.amount=decimal: "shop,day,amount\nA,2026-01-01,1.5\nB,2026-01-01,4\nA,2026-01-03,2.25\nA,2026-01-09,\nB,2026-01-02,4.00\n"
  tags: "item,price\nlamp,$95.00\ndesk,\"$1,120.00\"\npen,$5.50\n"
  vague: "id,day\n1,03/04/2024\n2,01/05/2024\n"
  ends?type.x=integer: "id,x\n1,9223372036854775807\n2,9223372036854775805\n3,-9223372036854775807\n"
jobs:
  - name: a running total leaves the rows in their order
    job: {from: takings, select: [shop, {expr: sum(amount) OVER (PARTITION BY shop ORDER BY day), as: total}]}
    gives: "shop,total\nA,1.50\nB,4.00\nA,3.75\nA,3.75\nB,8.00\n"
  - name: nulls come first in a descending window, and equal values tie
    job: {from: takings, select: [{expr: rank() OVER (ORDER BY amount DESC), as: r}]}
    gives: "r\n5\n2\n4\n1\n2\n"
  - name: a value of another row keeps its spelling, and so does its default
    job: {from: takings, select: [{expr: "lag(amount, 1, 0) OVER ()", as: a}, {expr: first_value(amount) OVER (), as: b}]}
    gives: "a,b\n0,1.5\n1.5,1.5\n4,1.5\n2.25,1.5\n,1.5\n"
  - name: and its reading
    job: {from: tags, select: [item, {expr: last_value(price) OVER (ORDER BY price), as: p}], order_by: [p]}
    gives: "item,p\npen,$5.50\nlamp,$95.00\ndesk,\"$1,120.00\"\n"
  - name: a frame of days
    job: {from: takings, select: [{expr: "count(*) OVER (ORDER BY day RANGE INTERVAL '1 day' PRECEDING)", as: n}]}
    gives: "n\n2\n2\n2\n1\n3\n"
  - name: a bound may lie beyond the integers
    job: {from: ends, select: [{expr: count(*) OVER (ORDER BY x RANGE BETWEEN 5 PRECEDING AND 5 FOLLOWING), as: n}]}
    gives: "n\n2\n2\n1\n"
  - name: windows see the groups
    job: {from: takings, group_by: [shop], select: [shop, {expr: sum(sum(amount)) OVER () - sum(amount), as: others}]}
    gives: "shop,others\nA,8.00\nB,3.75\n"
  - name: having filters groups before the windows, unless it reads one
    job:
      from: takings
      group_by: [day]
      select: [day, {expr: count(*) * 2, as: n}, {expr: row_number() OVER (ORDER BY day), as: r}]
      having: r = 2 AND n < 4
    gives: "day,n,r\n2026-01-03,2,2\n"
  - name: without groups it applies after them
    job: {from: takings, select: [shop, {expr: count(*) OVER (), as: n}], having: "shop = 'B' AND lag(shop) OVER () = 'A'"}
    gives: "shop,n\nB,5\nB,5\n"
  - name: named windows build on each other
    job: {sql: "SELECT count(*) OVER (o ROWS 1 PRECEDING) AS n FROM takings WINDOW p AS (PARTITION BY shop), o AS (p ORDER BY day)"}
    gives: "n\n1\n1\n2\n2\n2\n"
  - name: but not in a circle
    job: {sql: "SELECT count(*) OVER w FROM takings WINDOW w AS (v), v AS (w)"}
    fails: {code: invalid_expression, detail: defined by itself}
  - name: nor through their keys
    job: {sql: "SELECT count(*) OVER w FROM takings WINDOW w AS (ORDER BY rank() OVER w IN (SELECT 1))"}
    fails: {code: invalid_expression, detail: another window}

  - name: an order in doubt
    job: {from: vague, select: [{expr: rank() OVER (ORDER BY day), as: r}]}
    fails: {code: ambiguous_values, pointer: /select/0/expr}
  - name: a window in where
    job: {from: takings, where: rank() OVER (ORDER BY day) = 1}
    fails: {code: invalid_expression, pointer: /where, detail: select or having}
  - name: a window in an aggregate
    job: {from: takings, group_by: [], select: [{expr: max(rank() OVER ()), as: r}]}
    fails: {code: invalid_expression, detail: in a query}
  - name: a window function without a window
    job: {from: takings, select: [{expr: lag(day), as: r}]}
    fails: {code: invalid_expression, detail: OVER (PARTITION BY}
  - name: an offset that differs between rows
    job: {from: ends, select: [{expr: "lag(x, id) OVER ()", as: r}]}
    fails: {code: invalid_expression, detail: whole number}
  - name: a frame that ends before it starts
    job: {from: takings, select: [{expr: count(*) OVER (ROWS 1 FOLLOWING), as: r}]}
    fails: {code: invalid_expression, detail: BETWEEN}
  - name: a range of text
    job: {from: takings, select: [{expr: count(*) OVER (ORDER BY shop RANGE 1 PRECEDING), as: r}]}
    fails: {code: invalid_expression, detail: ROWS or GROUPS}
  - name: distinct values in a window
    job: {from: takings, select: [{expr: count(DISTINCT shop) OVER (), as: r}]}
    fails: {code: invalid_expression, detail: join that}

  - name: order_by names a column that is not selected
    job: {from: takings, select: [shop], order_by: [{column: day, desc: true}]}
    gives: "shop\nA\nA\nB\nA\nB\n"
  - name: or a key of the groups
    job: {from: takings, group_by: [shop], select: [{expr: count(*), as: n}], order_by: [{column: shop, desc: true}]}
    gives: "n\n2\n3\n"
  - name: also above a window
    job: {from: takings, group_by: [shop], select: [{expr: sum(count(*)) OVER (ORDER BY shop), as: n}], order_by: [{column: shop, desc: true}]}
    gives: "n\n5\n3\n"
  - name: but not with distinct
    job: {from: takings, select: [shop], distinct: true, order_by: [day]}
    fails: {code: invalid_job, pointer: /order_by/0, detail: distinct_on}
