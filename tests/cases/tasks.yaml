tables:
  sales: "sale,shop,price,sold\n1,Graz,1.5,2026-01-31\n2,Cork,2.25,2026-02-01\n3,Graz,1.50,2026-02-03\n4,,4,2026-02-04\n"
  wholes: "price\n4\n2.25\n4.00\n"
  shops: "shop,sold,city\nGraz,2020-01-01,AT\nRiga,2021-01-01,LV\n"
  huge: "n\n99999999999999999999999999999999999999\n99999999999999999999999999999999999999\n-99999999999999999999999999999999999999\n"
  longs: "n\n9223372036854775807\n9223372036854775807\n"
  lists: '[{"id": 1, "parts": [{"w": 2}, {"w": 3}]}, {"id": 2, "parts": []}, {"id": 3}]'
  week_1: "code,seen\n7,2026-01-05\n"
  week_2: "Code,seen,by\nx9,2026-01-12 08:00:00,Ida\n"
  before: "id,Price,seen,ok,gone\n1,1.50,2026-01-05,true,a\n2,,2026-01-05,true,b\n3,7,2026-01-05,,c\n"
  after: "id,ok,seen,price\n1,TRUE,2026-01-05 00:00:00,1.5\n2,false,2026-01-05 00:00:01,\n3,,,7.01\n"
jobs:
  - name: a key groups by value, and is shown as its first row spells it
    job: {from: wholes, group_by: [price], select: [price, {expr: "count(*)", as: n}]}
    gives: "price,n\n4,2\n2.25,1\n"
    types: decimal integer
  - name: a computed key may be selected by its name or by its expression
    job:
      from: sales
      group_by: [{expr: "to_char(sold, '%Y-%m')", as: month}]
      select: [month, {expr: "to_char(sold, '%Y-%m')", as: again}, {expr: "avg(price)", as: mean}]
    gives: "month,again,mean\n2026-01,2026-01,1.50000000000000000000\n2026-02,2026-02,2.5833333333333333\n"
  - name: having takes aggregates and keys that are not output
    job: {from: sales, group_by: [shop], select: [{expr: "sum(price)", as: price}], having: "max(price) < 4 AND price > 2.5 AND shop <> 'Cork'"}
    gives: "price\n3.00\n"
  - name: having without groups filters the output
    job: {from: sales, select: [{expr: "price * 2", as: twice}], having: twice > 5}
    gives: "twice\n8.00\n"
  - name: a filter guards its aggregate's argument
    job: {from: sales, group_by: [], select: [{expr: "sum(6 / (sale - 1)) FILTER (WHERE sale > 1)", as: s}]}
    gives: "s\n11\n"
  - name: no rows make no groups
    job: {from: sales, where: "false", group_by: [shop], select: [shop, {expr: "count(*)", as: n}]}
    gives: "shop,n\n"
  - name: no rows make one group without keys
    job: {from: sales, where: "false", group_by: [], select: [{expr: "count(price)", as: n}, {expr: "avg(price)", as: a}, {expr: "array_agg(shop)", as: l}]}
    gives: "n,a,l\n0,,\n"
    warns: ""
  - name: a sum of integers passes 64 bits
    job: {from: longs, group_by: [], select: [{expr: "sum(n)", as: s}]}
    gives: "s\n18446744073709551614\n"
  - name: a sum may pass 38 digits on its way
    job: {from: huge, group_by: [], select: [{expr: "sum(n)", as: s}]}
    gives: "s\n99999999999999999999999999999999999999\n"
  - name: but not at its end
    job: {from: huge, where: n > 0, group_by: [], select: [{expr: "sum(n)", as: s}]}
    fails: {code: bad_value, pointer: /select/0/expr}
  - name: a sum of floats that overflows
    job: {from: sales, group_by: [], select: [{expr: "sum(1e308::float8 + sale)", as: s}]}
    fails: {code: bad_value, pointer: /select/0/expr}
  - name: groups need select
    job: {from: sales, group_by: [shop]}
    fails: {code: invalid_job, pointer: /select}
  - name: a column outside the keys
    job: {from: sales, group_by: [shop], select: [{expr: "sum(price) + sale", as: s}]}
    fails: {code: invalid_job, pointer: /select/0/expr, detail: group_by}
  - name: an aggregate in where
    job: {from: sales, where: "count(*) > 1", group_by: [], select: [{expr: "1", as: s}]}
    fails: {code: invalid_expression, pointer: /where}
  - name: an aggregate within another
    job: {from: sales, group_by: [], select: [{expr: "max(count(*))", as: s}]}
    fails: {code: invalid_expression, detail: query}

  - name: distinct_on keeps a sort without keep_order
    job: {from: sales, select: [shop, sale], order_by: [{column: sale, desc: true}], distinct_on: [shop], limit: 2, keep_order: false}
    gives: "shop,sale\n,4\nGraz,3\n"
  - name: a parameter takes the type that it meets, and a query has those of its job
    job:
      from: {query: {from: sales, where: "sold >= $since AND $all", params: {all: true}}}
      select: [{expr: "$note || '$note'", as: note}]
      params: {since: "2026-02-04", all: false, note: "'); --"}
    gives: "note\n'); --$note\n"
  - name: a parameter that is not given
    job: {from: sales, where: "sale = $sael", params: {sale: 1}}
    fails: {code: invalid_expression, pointer: /where, detail: Did you mean}
  - name: a parameter that is a list
    job: {from: sales, params: {a/b: [1]}}
    fails: {code: invalid_request, pointer: /params/a~1b}

  - name: a query's columns keep their spelling, and its rows are counted anew
    job: {from: {query: {from: sales, where: sale > 1, select: [price, {expr: "1", as: one}, sale]}}, select: ["*", t1._row]}
    gives: "price,one,sale,_row\n2.25,1,2,1\n1.50,1,3,2\n4,1,4,3\n"
  - name: a query's constants are null where it has no row
    job:
      from: shops
      joins: [{query: {from: sales, group_by: [shop], select: [shop, {expr: "'yes'", as: sells}]}, as: q, type: full, on: shop, indicator: side}]
      select: [shop, sells, side]
      report: true
    gives: "shop,sells,side\nGraz,yes,both\nRiga,,left_only\nCork,yes,right_only\n,yes,right_only\n"
    report: {output_rows: 4, right: {rows: 3}}
  - name: an error in a query points into it
    job: {from: shops, joins: [{as: q, on: shop, query: {from: {query: {from: sales, select: [shop, prize]}}}}]}
    fails: {code: unknown_column, pointer: /joins/0/query/from/query/select/1}
  - name: so does an unknown dataset
    job: {from: {query: {from: shops, joins: [{dataset: sails, on: shop}]}}}
    fails: {code: unknown_dataset, pointer: /from/query/joins/0}
  - name: a query's expect holds
    job: {from: {query: {from: shops, joins: [{dataset: sales, on: shop, expect: one_to_one}]}}}
    fails: {code: expectation_failed, pointer: /from/query/joins/0/expect}
  - name: and its max_rows
    job: {from: {query: {from: sales, max_rows: 3}}}
    fails: {code: too_many_rows, pointer: /from/query/max_rows}
  - name: a query has no output
    job: {from: {query: {from: sales, output: {format: json}}}}
    fails: {code: invalid_job, pointer: /from/query/output}
  - name: a joined query needs an alias
    job: {from: shops, joins: [{query: {from: sales}, on: shop}]}
    fails: {code: invalid_job, pointer: /joins/0}
  - name: an input has one source
    job: {from: {dataset: shops, union: [sales]}}
    fails: {code: invalid_job, pointer: /from}

  - name: a union widens as an append does, in the order written
    job: {from: {union: [week_2, "*_1"], source_column: week}}
    gives: "Code,seen,by,week\nx9,2026-01-12 08:00:00,Ida,week_2\n7,2026-01-05,,week_1\n"
    types: text timestamp text text
  - name: a pattern that fits nothing
    job: {from: {union: [week_1, "month_*"]}}
    fails: {code: unknown_dataset, pointer: /from/union/1}
  - name: a source column whose name is taken
    job: {from: {union: ["week_*"], source_column: by}}
    fails: {code: invalid_job, pointer: /from/source_column}

  - name: the items of lists, with where after them and the row's own position
    job:
      from: {dataset: lists, unnest: {column: parts, as: part}, where: "part['w'] IS DISTINCT FROM 2"}
      select: [_row, {expr: "part['w']", as: w}]
    gives: "_row,w\n1,3\n2,\n3,\n"
  - name: the lists that a query made
    job: {from: {query: {from: sales, group_by: [shop], select: [{expr: "array_agg(sale)", as: all}]}, unnest: {column: all, as: one}}, select: [one]}
    gives: "one\n1\n3\n2\n4\n"
  - name: a text needs split
    job: {from: {dataset: sales, unnest: {column: shop, as: letter}}}
    fails: {code: invalid_job, pointer: /from/unnest/split}

  - name: first goes by the right side's column where both have the name
    job: {from: shops, joins: [{dataset: sales, on: shop, multiple: first, order_by: [{column: sold, desc: true}]}], select: [sale]}
    gives: "sale\n3\n"
  - name: order_by needs a choice to make
    job: {from: shops, joins: [{dataset: sales, on: shop, order_by: [sale]}]}
    fails: {code: invalid_job, pointer: /joins/0/order_by}
  - name: with otherwise no key is merged, and the new columns stand last
    job:
      from: shops
      joins: [{dataset: sales, on: shop, multiple: last, otherwise: [{condition: price > 3}], indicator: side, changes: what, rule: how}]
    gives: |
      shop,sold,city,sale,shop_sales,price,sold_sales,how,what,side
      Graz,2020-01-01,AT,3,Graz,1.50,2026-02-03,1,"[""sold""]",both
      Riga,2021-01-01,LV,4,,4,2026-02-04,2,"[""shop"",""sold""]",both
  - name: a semi join tells its rule
    job: {from: shops, joins: [{dataset: sales, type: semi, on: shop, otherwise: [{condition: price > 0}], rule: how}], select: [shop, how]}
    gives: "shop,how\nGraz,1\nRiga,2\n"
  - name: a rule without a test
    job: {from: shops, joins: [{dataset: sales, on: shop, otherwise: [{on: sold}, {}]}]}
    fails: {code: invalid_job, pointer: /joins/0/otherwise/1}
  - name: changes go by value, across types, letter case and the order of columns
    job: {from: before, joins: [{dataset: after, on: id, changes: what}], select: [id, {expr: "array_to_string(what, ' ')", as: what}], report: true}
    gives: "id,what\n1,\"\"\n2,seen ok\n3,Price seen\n"
    report: {changes: {rows: 2, columns: {Price: 1, seen: 2, ok: 1}}}
  - name: an anti join has nothing to compare
    job: {from: before, joins: [{dataset: after, type: anti, on: id, changes: what}]}
    fails: {code: invalid_job, pointer: /joins/0/changes}
