tables:
  posts: "id,day,tags,n\n1,2026-01-01,a|b,2\n2,2026-01-03,b,0\n3,2026-01-03,,\n"
  words: "id,user,current_date,null\n1,ann,x,y\n"
  documents: "id,body\n1,\"{\"\"l\"\": [1.50, \"\"a\"\", null]}\"\n2,{}\n"
  bills: "id,price,day\n1,$95,03/04/2026\n2,$100,04/03/2026\n"
jobs:
  # generate_series
  - {name: integers in FROM, job: {sql: "SELECT * FROM generate_series(1, 3)"}, gives: "generate_series\n1\n2\n3\n"}
  - {name: a step in the select list, job: {sql: "SELECT generate_series(10, 1, -4) AS g"}, gives: "g\n10\n6\n2\n"}
  - {name: bounds from each row, job: {sql: "SELECT id, g FROM posts, generate_series(1, n) g"}, gives: "id,g\n1,1\n1,2\n"}
  - name: bounds from subqueries, with positions
    job: {sql: "SELECT * FROM generate_series((SELECT max(n) FROM posts), 3) WITH ORDINALITY AS t(g, i)"}
    gives: "g,i\n2,1\n3,2\n"
  - name: up to the last bigint
    job: {sql: "SELECT count(*) AS n FROM generate_series(9223372036854775806, 9223372036854775807)"}
    gives: "n\n2\n"
  - {name: its integers have 32 bits, job: {sql: "SELECT sum(g) / 4 AS n FROM generate_series(1, 3) g"}, gives: "n\n1\n"}
  - name: days without rows
    job:
      sql: >
        SELECT d::date AS day, count(p.*) AS n FROM posts p
        RIGHT JOIN generate_series($first::date, DATE '2026-01-03', '1 day') d ON p.day = d::date GROUP BY 1 ORDER BY 1
      params: {first: "2026-01-01"}
    gives: "day,n\n2026-01-01,1\n2026-01-02,0\n2026-01-03,2\n"
  - name: a right join keeps its rows without any on the left
    job: {sql: "SELECT g FROM (SELECT 1 WHERE false) t RIGHT JOIN generate_series(1, 2) g ON true ORDER BY 1"}
    gives: "g\n1\n2\n"
  - name: each month is added to the one before
    job: {sql: "SELECT g FROM generate_series(TIMESTAMP '2026-01-31', '2026-03-31', INTERVAL '1 month') g"}
    gives: "g\n2026-01-31T00:00:00\n2026-02-28T00:00:00\n2026-03-28T00:00:00\n"
  - {name: dates give timestamptz, job: {sql: "SELECT generate_series(day, day, INTERVAL '1 day') FROM posts"}, types: timestamptz}
  - {name: dates need a step, job: {sql: "SELECT generate_series(day, day) FROM posts"}, fails: {code: invalid_expression, detail: INTERVAL}}
  - {name: a step of zero, job: {sql: "SELECT * FROM generate_series(1, 2, 0)"}, fails: {code: bad_value, detail: zero}}
  - {name: too many values, job: {sql: "SELECT count(*) FROM generate_series(0, 1000000)"}, fails: {code: too_large, detail: "1,000,000"}}
  - {name: a job's field has one value, job: {from: posts, select: [{expr: "generate_series(1, 2)", as: g}]}, fails: {code: invalid_expression, detail: gives rows}}

  # JSON arrays
  - name: the items as text, by each of their names
    job: {sql: "SELECT id, e, value AS v FROM documents, jsonb_array_elements_text(body -> 'l') e"}
    gives: "id,e,v\n1,1.50,1.50\n1,a,a\n1,,\n"
  - name: json keeps its spelling, and jsonb has its own
    job: {sql: "SELECT json_array_elements_text('[[1,2]]') AS a, value AS b FROM jsonb_array_elements_text('[[1,2]]')"}
    gives: "a,b\n\"[1,2]\",\"[1, 2]\"\n"
  - {name: their count, job: {sql: "SELECT id, jsonb_array_length(body -> 'l') AS n FROM documents"}, gives: "id,n\n1,3\n2,\n"}
  - {name: an object has none, job: {sql: "SELECT jsonb_array_elements_text(body) FROM documents"}, fails: {code: bad_value, detail: JSON array}}

  # Groups
  - name: unnest as a key
    job: {sql: "SELECT unnest(string_to_array(tags, '|')) AS tag, count(*) AS n FROM posts GROUP BY 1 ORDER BY 1"}
    gives: "tag,n\na,1\nb,2\n"
  - name: in grouping sets
    job: {sql: "SELECT upper(unnest(string_to_array(tags, '|'))) AS tag, count(*) AS n FROM posts GROUP BY ROLLUP (tag) ORDER BY 1"}
    gives: "tag,n\nA,1\nB,2\n,3\n"
  - name: an element that is no key
    job: {sql: "SELECT unnest(ARRAY[id]) FROM posts GROUP BY unnest(ARRAY[id]) % 2"}
    fails: {code: invalid_expression, detail: several values}
  - name: unnest of an aggregate is no key
    job: {sql: "SELECT unnest(array_agg(id)) FROM posts GROUP BY 1"}
    fails: {code: invalid_expression, detail: an aggregate}
  - name: a row of nulls counts for its table
    job: {sql: "SELECT count(t.*) AS n, count(*) AS total FROM posts LEFT JOIN (SELECT NULL AS x) t ON id = 1"}
    gives: "n,total\n1,3\n"
  - {name: any_value skips nulls, job: {sql: "SELECT any_value(tags) AS t FROM posts WHERE id > 1"}, gives: "t\nb\n"}
  - {name: it passes a doubt through, job: {sql: "SELECT any_value(day) AS d FROM bills WHERE id = 2"}, gives: "d\n04/03/2026\n"}
  - {name: and a reading, job: {sql: "SELECT any_value(price) AS p FROM bills GROUP BY id ORDER BY 1"}, gives: "p\n$95\n$100\n"}

  # Names and patterns
  - {name: keywords after a dot, job: {sql: "SELECT w.user, w.current_date, w.null FROM words w"}, gives: "user,current_date,null\nann,x,y\n"}
  - {name: in a job's field too, job: {from: words, where: "words.user = 'ann'", select: [id]}, gives: "id\n1\n"}
  - name: empty matches split only between characters
    job: {sql: "SELECT array_to_string(regexp_split_to_array(' a  b ', '\\s*'), '|') AS a, regexp_split_to_array('aXb', 'x', 'i')::text AS b, cardinality(regexp_split_to_array('', '')) AS c"}
    gives: "a,b,c\n|a|b|,\"{a,b}\",1\n"
  - name: LIKE with several patterns
    job: {sql: "SELECT tags ILIKE ANY (ARRAY['A%', NULL]) AS a, tags NOT LIKE ANY (ARRAY['a%', '%b']) AS b, tags LIKE ALL (ARRAY['a%', '%b']) AS c FROM posts"}
    gives: "a,b,c\ntrue,false,true\n,true,false\n,,\n"
  - {name: which are written out, job: {from: posts, where: "tags LIKE ANY (string_to_array(tags, '|'))"}, fails: {code: invalid_expression, detail: EXISTS}}
