tables:
  orders: "id,price,day,share\n1,$95,03/04/2026,9%\n2,$100,04/03/2026,10%\n3,\"$1,200.50\",01/12/2026,50%\n4,$7,02/01/2026,5%\n"
jobs:
  # Items that come out of a list
  - name: a subscript of array_agg
    job: {sql: "SELECT max(p) AS p FROM (SELECT (array_agg(price ORDER BY id))[1] AS p FROM orders GROUP BY id) t"}
    gives: "p\n\"$1,200.50\"\n"
  - {name: unnest in FROM, job: {sql: "SELECT min(u) AS u, sum(u) AS s FROM orders, unnest(ARRAY[price]) u"}, gives: "u,s\n$7,1402.50\n"}
  - {name: unnest in the select list, job: {sql: "SELECT unnest(ARRAY[price]) AS u FROM orders ORDER BY 1 LIMIT 2"}, gives: "u\n$7\n$95\n"}
  - name: unnest in a job
    job:
      from: {query: {from: orders, group_by: [], select: [{expr: collect_list(price), as: prices}]}, unnest: {column: prices, as: p}}
      select: [p]
      order_by: [p]
      limit: 2
    gives: "p\n$7\n$95\n"
  - name: a slice, a concatenation and a choice
    job: {sql: "SELECT min(u) AS u FROM orders, unnest((coalesce(ARRAY[price] || price, '{}') || ARRAY['$8'])[2:3]) u"}
    gives: "u\n$7\n"
  - name: a union of lists
    job: {sql: "SELECT min(l[1]) AS p FROM (SELECT ARRAY[price] AS l FROM orders UNION ALL SELECT array_agg(price) FROM orders) t"}
    gives: "p\n$7\n"
  - name: array_agg over a window
    job: {sql: "SELECT min(l[1]) AS p FROM (SELECT array_agg(price) OVER (PARTITION BY id) AS l FROM orders) t"}
    gives: "p\n$7\n"
  - {name: a list in a list, job: {sql: "SELECT min(((ARRAY[ARRAY[price]])[1])[1]) AS p FROM orders"}, gives: "p\n$7\n"}
  - name: other text among the items is a doubt
    job: {sql: "SELECT max(u) FROM orders, unnest(ARRAY[price] || ARRAY['on request']) u"}
    fails: {code: ambiguous_values}
  - name: a doubt comes out of unnest
    job: {sql: "SELECT max(u) FROM orders, unnest(ARRAY[day]) u"}
    fails: {code: ambiguous_values, doubt: {dataset: orders, column: day}}
  - {name: and out of a subscript, job: {sql: "SELECT id FROM orders GROUP BY id ORDER BY (array_agg(day))[1]"}, fails: {code: ambiguous_values}}

  # ANY, ALL and array_has
  - {name: a constant list is read as the cells are, job: {from: orders, where: "price > ANY(ARRAY['$96'])", select: [id]}, gives: "id\n2\n3\n"}
  - name: in each of its forms
    job: {from: orders, where: "price = ANY('{95,7,100}') AND price <> ALL(string_to_array($out, '|')) AND array_has(ARRAY['95', '100', NULL], price)", params: {out: "$100.00"}, select: [id]}
    gives: "id\n1\n"
  - name: the items of a column's list are compared by value
    job: {from: orders, where: "'$96' < ALL(ARRAY[price]) AND 1000 > ANY(ARRAY[price]) AND array_has(ARRAY[price], '100')", select: [id]}
    gives: "id\n2\n"
  - name: also with a column
    job: {sql: "SELECT id FROM orders, (SELECT array_agg(price) AS prices FROM orders) t WHERE price <= ALL(prices)"}
    gives: "id\n4\n"
  - {name: items in doubt are not ordered, job: {from: orders, where: "DATE '2026-03-01' < ANY(ARRAY[day])"}, fails: {code: ambiguous_values}}
  - {name: a percentage meets no list of plain numbers, job: {from: orders, where: "share > ANY(ARRAY[10])"}, fails: {code: ambiguous_values}}

  # Whole lists
  - name: a list is output as it was typed
    job: {sql: "SELECT array_agg(price)::text AS p, array_agg(day) AS d FROM orders WHERE id = 1"}
    gives: "p,d\n{$95},\"[\"\"03/04/2026\"\"]\"\n"
  - {name: it is not sorted as text, job: {sql: "SELECT id FROM orders ORDER BY ARRAY[price]"}, fails: {code: ambiguous_values, detail: "numeric[]"}}
  - {name: nor is its greatest taken, job: {sql: "SELECT max(ARRAY[price]) FROM orders"}, fails: {code: ambiguous_values}}
  - {name: nor is it compared with constants, job: {from: orders, where: "ARRAY[price] @> ARRAY['95']"}, fails: {code: ambiguous_values}}
  - {name: nor grouped by dates in doubt, job: {sql: "SELECT count(*) FROM orders GROUP BY ARRAY[day]"}, fails: {code: ambiguous_values}}
  - {name: a cast gives its values, job: {sql: "SELECT id FROM orders ORDER BY ARRAY[price]::numeric[]"}, gives: "id\n4\n1\n2\n3\n"}
  - {name: or its text, job: {sql: "SELECT id FROM orders ORDER BY ARRAY[price]::text[]"}, gives: "id\n3\n2\n4\n1\n"}

  # Functions of text
  - name: only trimming spaces keeps a reading
    job: {sql: "SELECT min(trim(price)) AS a, min(ltrim(rtrim(price, ' '))) AS b, max(ltrim(price, '$')) AS c, max(upper(price)) AS d FROM orders"}
    gives: "a,b,c,d\n$7,$7,95,$95\n"
  - {name: and a doubt, job: {sql: "SELECT max(trim(day)) FROM orders"}, fails: {code: ambiguous_values}}
