#!/usr/bin/env bash
# A query in HiveQL, with LATERAL VIEW, LEFT SEMI JOIN and WITH ROLLUP.
# shellcheck source=examples/local.sh
source "$(dirname "$0")/../local.sh"
serve

upload buyers.csv buyers
upload sales_01.csv sales_01
api join -F 'sql=<-' <<'SQL'
SELECT tag, count(*) AS `buyers`
FROM buyers b LEFT SEMI JOIN sales_01 s ON b.buyer = s.buyer
LATERAL VIEW explode(string_to_array(tags, '|')) t AS tag
GROUP BY tag WITH ROLLUP
ORDER BY tag
SQL
