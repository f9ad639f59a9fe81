tables:
  loans: "loan,reader,day,fee\n1,20,2026-03-01,1.50\n2,21,2026-03-02,0.25\n3,20,2026-03-09,2.00\n4,,2026-03-10,4.00\n"
  readers: "reader,name,town,likes\n20,Ada,Oslo,maps|poems\n21,Bo,Lund,maps\n22,Cy,Oslo,\n"
  tariffs: "day,rate\n2026-03-02,5\n2026-03-10,7\n"
  Shelves: "Code,Width\n007,1.50\n010,2\n"
  Twins: "v\n1\n"
  TWINS: "v\n2\n"
  stock-2026: "v\n3\n"
  serials: "serial\n9007199254740992\n9007199254740993\n"
  visits: "visit,day\n1,03/04/2026\n2,01/05/2026\n"
  spelt: "who,tier\nada,gold\nBo,plain\n"
jobs:
  # Clauses
  - {name: no table, job: {sql: "SELECT 1 + 2 AS three;"}, gives: "three\n3\n"}
  - {name: WHERE, job: {sql: "SELECT loan FROM loans WHERE fee > 1 AND day < '2026-03-10'"}, gives: "loan\n1\n3\n"}
  - {name: USING, job: {sql: "SELECT loan, reader, name FROM loans JOIN readers USING (reader)"}, gives: "loan,reader,name\n1,20,Ada\n2,21,Bo\n3,20,Ada\n"}
  - name: a full join
    job: {sql: "SELECT loan, name FROM loans l FULL JOIN readers r ON l.reader = r.reader"}
    gives: "loan,name\n1,Ada\n2,Bo\n3,Ada\n4,\n,Cy\n"
  - {name: NATURAL, job: {sql: "SELECT loan, rate FROM loans NATURAL JOIN tariffs"}, gives: "loan,rate\n2,5\n4,7\n"}
  - name: a table that is named twice
    job: {sql: "SELECT a.loan, b.loan AS later FROM loans a, loans b WHERE a.reader = b.reader AND a.day < b.day"}
    gives: "loan,later\n1,3\n"
  - name: equal or both null
    job: {sql: "SELECT a.loan, b.loan FROM loans a JOIN loans b ON b.reader = a.reader OR (a.reader IS NULL AND b.reader IS NULL) WHERE a.loan > 2"}
    gives: "loan,loan_2\n3,1\n3,3\n4,4\n"
  - {name: a union in parentheses is a value, job: {sql: "SELECT ((SELECT 2) UNION (SELECT 1) ORDER BY 1 LIMIT 1) AS n, 3 > ALL ((SELECT 1) UNION SELECT 2) AS b"}, gives: "n,b\n1,true\n"}
  - {name: a sum of 32-bit integers is divided as one, job: {sql: "SELECT sum(CASE WHEN fee > 1 THEN 1 ELSE 0 END) * 10 / count(*) AS n FROM loans"}, gives: "n\n7\n"}
  - {name: SEMI, job: {sql: "SELECT name FROM readers SEMI JOIN loans USING (reader)"}, gives: "name\nAda\nBo\n"}
  - {name: ANTI, job: {sql: "SELECT name FROM readers ANTI JOIN loans USING (reader)"}, gives: "name\nCy\n"}
  - name: ASOF
    job: {sql: "SELECT loan, rate FROM loans l ASOF LEFT JOIN tariffs t ON l.day >= t.day"}
    gives: "loan,rate\n1,\n2,5\n3,5\n4,7\n"
  - name: GROUP BY with HAVING
    job: {sql: "SELECT reader, sum(fee) AS fees FROM loans GROUP BY 1 HAVING sum(fee) > 1 ORDER BY fees DESC"}
    gives: "reader,fees\n,4.00\n20,3.50\n"
  - name: ROLLUP
    job: {sql: "SELECT town, grouping(town) AS total, count(*) AS n FROM readers GROUP BY ROLLUP (town) ORDER BY 1"}
    gives: "town,total,n\nLund,0,1\nOslo,0,2\n,1,3\n"
  - {name: DISTINCT, job: {sql: "SELECT DISTINCT town FROM readers ORDER BY town"}, gives: "town\nLund\nOslo\n"}
  - name: DISTINCT ON
    job: {sql: "SELECT DISTINCT ON (reader) loan FROM loans ORDER BY reader, day DESC"}
    gives: "loan\n3\n2\n4\n"
  - name: ORDER BY with LIMIT and OFFSET
    job: {sql: "SELECT loan FROM loans ORDER BY reader NULLS FIRST, loan LIMIT 2 OFFSET 1"}
    gives: "loan\n1\n3\n"
  - {name: the offset of a job, job: {from: loans, select: [loan], offset: 1, limit: 2}, gives: "loan\n2\n3\n"}
  - name: a window with QUALIFY
    job: {sql: "SELECT loan, sum(fee) OVER (ORDER BY day) AS due FROM loans QUALIFY due > 2"}
    gives: "loan,due\n3,3.75\n4,7.75\n"
  - name: a WITH query that is used twice
    job: {sql: "WITH dear AS (SELECT * FROM loans WHERE fee > 1) SELECT loan FROM dear WHERE fee = (SELECT min(fee) FROM dear)"}
    gives: "loan\n1\n"
  - name: a correlated subquery
    job: {sql: "SELECT name, (SELECT max(loan) FROM loans l WHERE l.reader = r.reader) AS latest FROM readers r"}
    gives: "name,latest\nAda,3\nBo,2\nCy,\n"
  - name: LATERAL
    job: {sql: "SELECT name, loan FROM readers r, LATERAL (SELECT loan FROM loans WHERE reader = r.reader ORDER BY fee LIMIT 1) l ORDER BY 1"}
    gives: "name,loan\nAda,1\nBo,2\n"
  - name: unnest
    job: {sql: "SELECT name, liked FROM readers, unnest(string_to_array(likes, '|')) AS t(liked)"}
    gives: "name,liked\nAda,maps\nAda,poems\nBo,maps\n"
  - name: set operations and VALUES
    job: {sql: "SELECT reader FROM readers EXCEPT SELECT reader FROM loans UNION ALL VALUES (5) ORDER BY 1"}
    gives: "reader\n5\n22\n"
  - name: spellings from Hive
    job: {sql: "SELECT `Name`, liked FROM readers r LEFT SEMI JOIN loans l ON r.reader = l.reader LATERAL VIEW explode(string_to_array(likes, '|')) t AS liked"}
    gives: "name,liked\nAda,maps\nAda,poems\nBo,maps\n"

  # Inputs
  - name: inputs hide a dataset
    job: {sql: "SELECT loan FROM Loans", inputs: {loans: {dataset: loans, where: fee < 1}}}
    gives: "loan\n2\n"
  - name: a union, rows, and an input that is not named
    job:
      sql: SELECT part, label FROM stacked JOIN labels USING (v)
      inputs:
        stacked: {union: [Twins, TWINS], source_column: part}
        labels: {rows: [{v: 2, label: two}]}
        spare: {dataset: nowhere}
    gives: "part,label\nTWINS,two\n"
  - name: SQL reads a fuzzy join
    job:
      sql: SELECT name, tier FROM matched WHERE tier = 'gold'
      inputs: {matched: {query: {from: readers, joins: [{dataset: spelt, fuzzy: {on: [{left: name, right: who}]}}]}}}
    gives: "name,tier\nAda,gold\n"
  - name: a job reads SQL that names a table twice, and then another input
    job:
      from: {as: pairs, query: {sql: "SELECT a.reader FROM loans a JOIN loans b ON a.reader = b.reader AND a.loan + $gap = b.loan"}}
      joins: [{dataset: readers, on: reader}]
      params: {gap: 2}
      select: [name]
    gives: "name\nAda\n"

  # Names
  - {name: names are found in any case and keep their own, job: {sql: "SELECT CODE FROM shelves"}, gives: "Code\n007\n010\n"}
  - {name: but not in quotes, job: {sql: 'SELECT * FROM "shelves"'}, fails: {code: unknown_dataset, detail: 'Did you mean "Shelves"'}}
  - {name: also beside a mention without, job: {sql: 'SELECT 1 FROM shelves a, "shelves" b'}, fails: {code: unknown_dataset, column: 26}}
  - {name: the exact name wins, job: {sql: "SELECT a.v, b.v FROM TWINS a, Twins b"}, gives: "v,v_2\n2,1\n"}
  - {name: two datasets that fit, job: {sql: "SELECT v FROM twins"}, fails: {code: ambiguous_column, pointer: /sql, line: 1, column: 15}}
  - name: two inputs that fit
    job: {sql: "SELECT v FROM ab", inputs: {Ab: {dataset: Twins}, aB: {dataset: TWINS}}}
    fails: {code: ambiguous_column, pointer: /sql, column: 15}
  - {name: a name with a dash, job: {sql: 'SELECT v, v + 1 FROM "stock-2026"'}, gives: "v,column_2\n3,4\n"}
  - name: an unknown table has its place
    job: {sql: "SELECT *\nFROM loans\n  JOIN raeders USING (reader)"}
    fails: {status: 422, code: unknown_dataset, pointer: /sql, line: 3, column: 8, detail: 'Did you mean "readers"'}
  - {name: a WITH query is offered, job: {sql: "WITH overdue AS (SELECT 1) SELECT * FROM overdew"}, fails: {code: unknown_dataset, detail: 'Did you mean "overdue"'}}
  - {name: an input is offered, job: {sql: "SELECT * FROM borowed", inputs: {borrowed: {dataset: loans}}}, fails: {detail: 'Did you mean "borrowed"'}}
  - {name: a WITH query cannot read itself, job: {sql: "WITH again AS (SELECT * FROM again) SELECT * FROM again"}, fails: {code: unknown_dataset, detail: only after it}}
  - {name: a far name is not offered among many, job: {from: loans, qqqq: 1}, fails: {code: invalid_request, detail: Use one of}}
  - name: an unknown column has its place
    job: {sql: "SELECT loan,\n       fees\nFROM loans"}
    fails: {code: unknown_column, pointer: /sql, line: 2, column: 8, detail: 'Did you mean "fee"'}
  - {name: a column of two tables, job: {sql: "SELECT reader FROM loans, readers"}, fails: {code: ambiguous_column, column: 8, detail: loans.reader}}
  - {name: a place within a query, job: {from: {query: {sql: "SELECT * FROM lonas"}}}, fails: {code: unknown_dataset, pointer: /from/query/sql, column: 15}}
  - {name: a fault of grammar, job: {sql: "SELECT loan\nFROM loans )"}, fails: {code: invalid_expression, pointer: /sql, line: 2, column: 12}}

  # The job's form
  - {name: neither from nor sql, job: {limit: 1}, fails: {status: 400, code: invalid_request, pointer: ""}}
  - {name: nor in a query, job: {from: {query: {}}}, fails: {status: 400, code: invalid_request, pointer: /from/query}}
  - {name: both, job: {sql: SELECT 1, from: loans}, fails: {code: invalid_job, pointer: /from}}
  - {name: a clause beside SQL, job: {sql: SELECT 1, limit: 1}, fails: {code: invalid_job, pointer: /limit}}
  - {name: naming beside SQL, job: {sql: SELECT 1, naming: qualified}, fails: {code: invalid_job, pointer: /naming}}
  - {name: inputs without SQL, job: {from: loans, inputs: {a: {dataset: loans}}}, fails: {code: invalid_job, pointer: /inputs}}
  - {name: max_rows holds, job: {sql: SELECT * FROM loans, max_rows: 3}, fails: {code: too_many_rows}}

  # Values
  - {name: cells keep their spelling, job: {sql: "SELECT * FROM (SELECT * FROM Shelves) s ORDER BY width DESC"}, gives: "Code,Width\n010,2\n007,1.50\n"}
  - name: long numbers stay apart
    job: {sql: "SELECT serial, 0.1 + 0.2 AS exact FROM serials WHERE serial IN (SELECT max(serial) FROM serials)"}
    gives: "serial,exact\n9007199254740993,0.3\n"
  - {name: a doubt is not sorted, job: {sql: "SELECT visit FROM visits ORDER BY day"}, fails: {code: ambiguous_values, doubt: {dataset: visits, column: day}}}
  - {name: nor under another name, job: {sql: "WITH v AS (SELECT day AS d FROM visits) SELECT max(d) FROM v"}, fails: {code: ambiguous_values}}
  - {name: nor joined with dates, job: {sql: "SELECT visit FROM visits JOIN loans USING (day)"}, fails: {code: ambiguous_values}}
  - {name: nor sought among them, job: {sql: "SELECT visit FROM visits WHERE day IN (SELECT day FROM loans)"}, fails: {code: ambiguous_values}}
  - {name: a code is not taken from numbers, job: {sql: "SELECT code FROM shelves EXCEPT SELECT rate FROM tariffs"}, fails: {code: ambiguous_values}}
  - {name: nor made one with them, job: {sql: "SELECT rate FROM tariffs UNION SELECT code FROM shelves"}, fails: {code: ambiguous_values}}
  - {name: but it passes through, job: {sql: "SELECT day FROM visits WHERE visit = 1"}, gives: "day\n03/04/2026\n"}
  - name: a parameter stays a value
    job: {sql: "SELECT $text AS said FROM readers WHERE name <> $text LIMIT $rows", params: {text: "x' FROM loans --", rows: 1}}
    gives: "said\nx' FROM loans --\n"
  - {name: and names no table, job: {sql: "SELECT * FROM $t", params: {t: loans}}, fails: {code: invalid_expression}}

  # What is refused
  - {name: a function reads no file, job: {sql: "SELECT * FROM read_csv('/etc/passwd')"}, fails: {code: invalid_expression, line: 1, column: 15}}
  - {name: a path is no table, job: {sql: "SELECT * FROM '/etc/passwd'"}, fails: {code: unknown_dataset}}
  - {name: there are no schemas, job: {sql: "SELECT * FROM main.datasets"}, fails: {code: invalid_expression, column: 15}}
  - {name: nothing is written, job: {sql: "DROP TABLE loans"}, fails: {code: invalid_expression, line: 1, column: 1}}
  - {name: nor with INTO, job: {sql: "SELECT * INTO copied FROM loans"}, fails: {code: invalid_expression, detail: save_as}}
  - {name: RECURSIVE, job: {sql: "WITH RECURSIVE t AS (SELECT 1) SELECT * FROM t"}, fails: {code: invalid_expression, detail: RECURSIVE}}
  - {name: too many grouping sets, job: {sql: "SELECT 1 FROM loans GROUP BY CUBE (loan, reader, day), CUBE (loan, reader, fee), CUBE (loan, day, fee)"}, fails: {code: too_large}}
