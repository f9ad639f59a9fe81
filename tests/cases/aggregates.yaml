tables:
  scores: "id,team,who,points,price\n1,red,Ida,4,1.50\n2,blue,Ola,7,2.25\n3,red,Per,1,\n4,red,Eva,,3.00\n5,blue,Ola,7,0.50\n6,red,,2,1.50\n7,grey,Uma,,\n8,blue,Ann,2,9.00\n9,red,Ida,7,2.01\n"
  vast_numbers: "n\n99999999999999999999999999999999999991\n99999999999999999999999999999999999992\n99999999999999999999999999999999999994\n"
  amounts: "amount\n$9.00\n$100.00\n$20.00\n"
jobs:
  - name: a variance has PostgreSQL's decimals
    job:
      from: scores
      where: points < 7 AND team = 'red'
      group_by: []
      select: [{expr: variance(points), as: a}, {expr: var_pop(points), as: b}, {expr: stddev(points), as: c}, {expr: stddev_pop(points), as: d}]
    gives: "a,b,c,d\n2.3333333333333333,1.5555555555555556,1.5275252316519467,1.2472191289246471\n"
  - name: one value is a population but no sample
    job: {from: scores, where: id = 1, group_by: [], select: [{expr: var_samp(price), as: a}, {expr: var_pop(price), as: b}]}
    gives: "a,b\n,0\n"
  - name: squares may pass 76 digits
    job: {from: vast_numbers, group_by: [], select: [{expr: var_samp(n), as: a}, {expr: stddev_samp(-n), as: b}]}
    gives: "a,b\n2.3333333333333333,1.5275252316519467\n"
  - name: a large offset takes nothing from the variance of floats
    job: {from: scores, group_by: [], select: [{expr: "variance(id + 1e15::float8)", as: v}]}
    gives: "v\n7.5\n"
  - name: a float whose square overflows
    job: {from: scores, group_by: [], select: [{expr: "stddev(id * 1e200::float8)", as: v}]}
    fails: {code: bad_value, detail: divide the values}
  - name: text has no variance
    job: {from: scores, group_by: [], select: [{expr: stddev(who), as: v}]}
    fails: {code: invalid_expression, detail: TRY_CAST}

  - name: medians are exact, and the groups and the other aggregates keep their order
    job:
      from: scores
      group_by: [team]
      select: [team, {expr: median(points), as: a}, {expr: median(price), as: b}, {expr: "string_agg(who, ' ')", as: c}]
    gives: "team,a,b,c\nred,3,1.755,Ida Per Eva Ida\nblue,7,2.25,Ola Ola Ann\ngrey,,,Uma\n"
  - name: percentiles go by their direction, and skip nulls
    job:
      from: scores
      where: team = 'red'
      group_by: []
      select:
        - {expr: percentile_cont(0.3) WITHIN GROUP (ORDER BY points), as: a}
        - {expr: percentile_cont(0.3) WITHIN GROUP (ORDER BY points DESC), as: b}
        - {expr: percentile_disc(0) WITHIN GROUP (ORDER BY who), as: c}
        - {expr: percentile_disc(0.5) WITHIN GROUP (ORDER BY points DESC NULLS FIRST), as: d}
        - {expr: percentile_disc(NULL) WITHIN GROUP (ORDER BY points), as: e}
    gives: "a,b,c,d,e\n1.9,4.300000000000001,Eva,4,\n"
  - name: of equally frequent values, the mode is the first in its order
    job:
      from: scores
      group_by: [team]
      select: [{expr: mode(points), as: a}, {expr: mode() WITHIN GROUP (ORDER BY points DESC), as: b}, {expr: mode(who), as: c}]
    gives: "a,b,c\n1,7,Ida\n7,7,Ola\n,,Uma\n"
  - name: a filter guards the value of a median
    job: {from: scores, group_by: [], select: [{expr: "median(24 / (id - 1)) FILTER (WHERE id BETWEEN 2 AND 5) + count(*)", as: m}]}
    gives: "m\n19.0\n"
  - name: no rows have no median
    job: {from: scores, where: "false", group_by: [], select: [{expr: median(id), as: a}, {expr: count(*), as: b}]}
    gives: "a,b\n,0\n"
  - name: text that reads as values is ranked and sorted by those
    job:
      from: amounts
      group_by: []
      select: [{expr: percentile_disc(0.5) WITHIN GROUP (ORDER BY amount), as: a}, {expr: "string_agg(amount, ' ' ORDER BY amount)", as: b}]
    gives: "a,b\n$20.00,$9.00 $20.00 $100.00\n"
  - name: a fraction past 1
    job: {from: scores, group_by: [], select: [{expr: percentile_cont(90) WITHIN GROUP (ORDER BY id), as: p}]}
    fails: {code: invalid_expression, detail: from 0 to 1}
  - name: a percentile without its order
    job: {from: scores, group_by: [], select: [{expr: "percentile_cont(id, 0.5)", as: p}]}
    fails: {code: invalid_expression, detail: WITHIN GROUP}
  - name: text has no median
    job: {from: scores, group_by: [], select: [{expr: median(who), as: p}]}
    fails: {code: invalid_expression, detail: percentile_disc}

  - name: each aggregate has an order of its own, in which ties follow the rows
    job:
      from: scores
      where: team = 'red'
      group_by: [team]
      select:
        - {expr: "string_agg(who, ' ' ORDER BY points DESC)", as: a}
        - {expr: "string_agg(who, ' ' ORDER BY points DESC NULLS LAST)", as: b}
        - {expr: "array_agg(id ORDER BY price)::text", as: c}
        - {expr: "array_agg(id ORDER BY who NULLS FIRST, id DESC)::text", as: d}
        - {expr: "string_agg(DISTINCT who, ' ' ORDER BY who) FILTER (WHERE id <> 3)", as: e}
        - {expr: "sum(points ORDER BY who)", as: f}
    gives: "a,b,c,d,e,f\nEva Ida Ida Per,Ida Ida Per Eva,\"{1,6,9,4,3}\",\"{6,4,9,1,3}\",Eva Ida,14\n"
  - name: distinct values have no other order than their own
    job: {from: scores, group_by: [], select: [{expr: array_agg(DISTINCT who ORDER BY id), as: l}]}
    fails: {code: invalid_expression, detail: Order it by its argument}
  - name: JSON has no order
    job: {from: scores, group_by: [], select: [{expr: "array_agg(id ORDER BY id::text::jsonb)", as: l}]}
    fails: {code: invalid_expression, detail: JSON has no order}
  - name: Hive's lists skip nulls, and are never null
    job:
      from: scores
      where: team <> 'red'
      group_by: [team]
      select: [{expr: "collect_list(points)::text", as: a}, {expr: "collect_set(points)::text", as: b}, {expr: every(id > 2), as: c}]
    gives: "a,b,c\n\"{7,7,2}\",\"{7,2}\",false\n{},{},true\n"

  - name: each grouping set has its own ranks
    job: {sql: "SELECT team, median(id) AS m FROM scores GROUP BY ROLLUP (team) ORDER BY team"}
    gives: "team,m\nblue,5\ngrey,7\nred,4\n,5\n"
  - name: a correlated subquery has its own ranks, and an empty list, for each row
    job:
      sql: >-
        SELECT id, (SELECT median(b.id) FROM scores b WHERE b.id < a.id) AS m,
          (SELECT cardinality(collect_list(b.id)) FROM scores b WHERE b.id < a.id) AS n
        FROM scores a WHERE id < 4 ORDER BY id
    gives: "id,m,n\n1,,0\n2,1,1\n3,1.5,2\n"
