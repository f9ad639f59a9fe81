tables:
  measures: "x,y\n1,1.50\n2,2.25\n2,4.00\n"
jobs:
  - name: averages and counts give in a query's columns what they give inline
    job:
      from:
        as: totals
        query:
          from: measures
          group_by: []
          select: [{expr: avg(x), as: x}, {expr: avg(y), as: y}, {expr: count(*), as: n}]
      where: x * y > 4
      select: [{expr: x * y, as: a}, {expr: x * 1.2 / 7, as: b}, {expr: n * 1.0 / 9, as: c}]
    gives: &products "a,b,c\n4.30555555555555558611111111111111,0.28571428571428572000,0.33333333333333333333\n"
  - name: and so they do in SQL
    job:
      sql: SELECT avg(x) * avg(y) AS a, avg(x) * 1.2 / 7 AS b, count(*) * 1.0 / 9 AS c FROM measures
    gives: *products
  - name: shares of sums that have all 38 digits
    job:
      sql: >-
        SELECT 100.00 * sum(x::numeric(30, 2)) / sum(y::numeric(30, 2)) AS a, sum(y::numeric(30, 2)) * 0.0001 AS b
        FROM measures
    gives: "a,b\n64.5161290322580645,0.000775\n"
