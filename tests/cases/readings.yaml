tables:
  prices: "item,price\nlamp,$95.00\ndesk,\"$1,120.00\"\npen,$5.50\nink,N/A\n"
  paid: "price,day\n5.5,mon\n95,tue\n"
  euros: "item,cost\nlamp,90.00 €\n"
  shares: "shop,share\nA,9%\nB,100%\nC,25.5%\n"
  shifts: "who,worked\nA,37:30\nB,8:15\nC,112:00\n"
  clocked: "worked,rate\n08:15,7\n"
  strings: '[{"id": "10", "part": "1.10", "at": "2026-01-31T10:00:00+02:00"}, {"id": "9", "part": "1.1", "at": "2026-01-31T09:00:00Z"}]'
  parts: '[{"part": "1.1", "title": "Scope"}]'
  days: "id,day\n1,03/04/2024\n2,01/05/2024\n3,3/4/2024\n"
  early: "day,n\n25/01/2026,1\n"
  american: "day,n\n01/25/2026,2\n"
  open: "day,n\n03/02/2026,3\n"
  iso: "day,n\n2024-04-03,4\n"
  offers: "sku,price\n1,4.00\n2,on request\n3,7.5\n4,12\n"
  older: "sku,price\n1,4.0\n2,3\n3,7.50\n4,11\n"
  coupons: "order,coupon\n1,NULL\n2,SPRING\n"
  sections: "section,title\n1.1,Scope\n1.10,Fees\n"
  towns: "town,n\nZ\u00fcrich,1\nZu\u0308rich,2\nBern,4\n"
  cells: '[{"cell": {"x": 1, "y": 2.0}, "n": 1}, {"cell": {"y": 2, "x": 1, "z": null}, "n": 2}]'
  flipped: '{"cell": {"y": 2, "x": 1}, "n": 1}'
  january: "id,amount,Net Sum\n1,5,1\n"
  february: "id,Amount (EUR),net_sum\n2,6,2\n"
  march: "id,amount,Net Sum,note\n3,7,3,late\n"
  fine: "at\n2026-01-01T00:00:00.000000001\n"
  far: "at\n9999-12-31T00:00:00\n"
jobs:
  - name: the greatest amount is given as typed
    job: {from: prices, group_by: [], select: [{expr: max(price), as: most}, {expr: min(price), as: least}, {expr: sum(price), as: s}, {expr: count(price), as: n}]}
    gives: "most,least,s,n\n\"$1,120.00\",$5.50,1220.50,3\n"
  - name: an amount meets numbers, and text in either spelling
    job: {from: prices, where: "price > 6 AND price < '$1,000' AND price IN (95, 7) AND price = '95' AND price = '$95' AND greatest(price, '$7') = 95", select: [item]}
    gives: "item\nlamp\n"
  - name: a reading follows its column through a choice and a query
    job: {from: {query: {from: prices, select: [item, {expr: "coalesce(price, '$7')", as: p}]}}, order_by: [p]}
    gives: "item,p\npen,$5.50\nink,$7\nlamp,$95.00\ndesk,\"$1,120.00\"\n"
  - name: an amount is the closest by value
    job: {from: prices, joins: [{dataset: paid, asof: {left: price, right: price}}], select: [item, day]}
    gives: "item,day\nlamp,tue\ndesk,tue\npen,mon\n"
  - name: two currencies are not compared
    job: {from: prices, joins: [{dataset: euros, on: item, condition: price > cost}]}
    fails: {code: ambiguous_values, detail: CAST}
  - name: a percentage meets no plain number
    job: {from: shares, where: share > 10}
    fails: {code: ambiguous_values, detail: "0.09"}
  - name: but another percentage, or its own cast
    job: {from: shares, where: "share > '10%' AND share::numeric < 0.5", select: [shop]}
    gives: "shop\nC\n"
  - name: hours are added and ordered
    job: {from: shifts, group_by: [], select: [{expr: "EXTRACT(epoch FROM sum(worked))::int / 60", as: minutes}, {expr: max(worked), as: most}]}
    gives: "minutes,most\n9465,112:00\n"
  - name: and meet times of day
    job: {from: shifts, joins: [{dataset: clocked, on: worked}], select: [who, rate]}
    gives: "who,rate\nB,7\n"
  - name: strings are ordered by value
    job: {from: strings, order_by: [id], select: [id]}
    gives: "id\n9\n10\n"
  - name: also those of instants
    job: {from: strings, order_by: [at], select: [id, at], limit: 1}
    gives: "id,at\n10,2026-01-31T10:00:00+02:00\n"
  - name: two strings are equal only as text
    job: {from: strings, joins: [{dataset: parts, on: part}], select: [id]}
    gives: "id\n9\n"
  - name: the strings of rows meet numbers
    job: {from: {rows: [{price: "5.50"}]}, joins: [{dataset: paid, on: price}]}
    gives: "price,day\n5.50,mon\n"
  - name: a blank among their numbers is no text
    job: {from: {rows: [{a: 10}, {a: ""}, {a: 9}]}, group_by: [], select: [{expr: max(a), as: m}]}
    gives: "m\n10\n"
  - name: and have doubts
    job: {from: {rows: [{day: 03/04/2024}]}, joins: [{dataset: iso, on: day}]}
    fails: {code: ambiguous_values, pointer: /joins/0/on/0}
  - name: a date in doubt forms groups by value
    job: {from: days, group_by: [day], select: [day, {expr: count(*), as: n}]}
    gives: "day,n\n03/04/2024,2\n01/05/2024,1\n"
  - name: and is found as it is written
    job: {from: days, where: "day = '3/04/2024'", select: [id]}
    gives: "id\n1\n3\n"
  - {name: but not as a plain date, job: {from: days, where: "day = '2024-04-03'"}, fails: {code: ambiguous_values}}
  - {name: it is not cast, job: {from: days, where: "TRY_CAST(day AS date) IS NULL"}, fails: {code: ambiguous_values}}
  - {name: it has no month, job: {from: days, where: EXTRACT(month FROM day) = 3}, fails: {code: ambiguous_values}}
  - {name: it has no greatest, job: {from: days, group_by: [], select: [{expr: max(day), as: d}]}, fails: {code: ambiguous_values}}
  - name: its doubt outlasts a new name
    job: {from: {query: {from: days, select: [{expr: day, as: d}]}}, order_by: [d]}
    fails: {code: ambiguous_values, doubt: {dataset: days, column: day}}
  - name: a pattern in the job settles it
    job: {from: days, select: [{expr: "to_date(day, '%d/%m/%Y')", as: d}], order_by: [{column: d, desc: true}], limit: 1}
    gives: "d\n2024-05-01\n"
  - name: a job without rows may report on it
    job: {from: days, joins: [{dataset: iso, on: day}], report: true, output: {format: none}}
    report: {left: {matched_rows: 0}}
  - name: a later part settles an earlier one
    job: {from: {union: [open, early]}, order_by: [day]}
    gives: "day,n\n2026-01-25,1\n2026-02-03,3\n"
    types: date integer
  - {name: parts that disagree settle nothing, job: {from: {union: [early, open, american]}, order_by: [day]}, fails: {code: ambiguous_values}}
  - {name: nor does a plain date, job: {from: {union: [iso, open]}, order_by: [day]}, fails: {code: ambiguous_values}}
  - name: a word among prices changes no other price
    job: {from: offers, joins: [{dataset: older, on: sku, changes: changed}], select: [sku, changed]}
    gives: "sku,changed\n1,[]\n2,\"[\"\"price\"\"]\"\n3,[]\n4,\"[\"\"price\"\"]\"\n"
  - name: and such prices match, and equal, by value
    job: {from: offers, joins: [{dataset: older, on: price}], where: "offers.price IN (4, 7.5) AND offers.price <> 'on request'", select: [offers.sku]}
    gives: "sku\n1\n3\n"
  - {name: they have no order, job: {from: offers, order_by: [price]}, fails: {code: ambiguous_values, detail: null=on request}}
  - name: but a cast
    job: {from: offers, group_by: [], select: [{expr: "sum(TRY_CAST(price AS numeric))", as: s}]}
    gives: "s\n23.50\n"
  - {name: NULL among text is not tested for null, job: {from: coupons, where: coupon IS NULL}, fails: {code: ambiguous_values}}
  - {name: nor counted, job: {from: coupons, group_by: [], select: [{expr: count(coupon), as: n}]}, fails: {code: ambiguous_values}}
  - {name: unless the job says what it is, job: {from: coupons, where: "nullif(coupon, 'NULL') IS NULL", select: [order]}, gives: "order\n1\n"}
  - {name: sections are not made distinct, job: {from: sections, select: [section], distinct: true}, fails: {code: ambiguous_values, detail: type.section=text}}
  - {name: nor counted as one, job: {from: sections, group_by: [], select: [{expr: count(DISTINCT section), as: n}]}, fails: {code: ambiguous_values}}
  - name: a letter and its accent are that letter everywhere
    job: {from: towns, where: "town = 'Zu\u0308rich' AND town IN ('Z\u00fcrich', 'Basel')", group_by: [], select: [{expr: sum(n), as: s}, {expr: count(DISTINCT town), as: d}]}
    gives: "s,d\n3,1\n"
  - name: objects are equal in any order of their fields
    job: {from: cells, joins: [{dataset: flipped, on: n, changes: changed}], where: cells.cell = flipped.cell, select: [n, changed]}
    gives: "n,changed\n1,[]\n"
  - name: and match as they group
    job: {from: cells, joins: [{dataset: flipped, on: cell}], group_by: [cell], select: [{expr: count(*), as: n}]}
    gives: "n\n2\n"
  - name: a column that may have been renamed is not summed
    job: {from: {union: [january, february]}, group_by: [], select: [{expr: sum(amount), as: s}]}
    fails: {code: ambiguous_values, detail: Amount (EUR)}
  - name: unless the union allows it
    job: {from: {union: [january, february], new_columns: allow}, group_by: [], select: [{expr: sum(amount), as: s}, {expr: 'sum("Net Sum")', as: net}]}
    gives: "s,net\n5,3\n"
  - name: a column that was only added is in no doubt
    job: {from: {union: [january, march]}, group_by: [note], select: [note, {expr: sum(amount), as: s}]}
    gives: "note,s\n,5\nlate,7\n"
  - name: nanoseconds are stacked with far times
    job: {from: {union: [far, fine]}, order_by: [at]}
    gives: "at\n2026-01-01T00:00:00.000000001\n9999-12-31T00:00:00\n"
uploads:
  - {name: spaces group thousands, file: "n;sum\n1;1 200,50\n2;850\n", gives: "n,sum\n1,1200.50\n2,850\n"}
  - {name: also of whole numbers, file: "n;sum\n1;1 200\n2;850\n", gives: "n,sum\n1,1200\n2,850\n"}
  - {name: two commas group them, file: "n,sum\n1,\"1,200,000\"\n2,\"1,200\"\n", gives: "n,sum\n1,1200000\n2,1200\n"}
  - {name: signed whole numbers, file: "n,step\n1,+2\n2,-3\n3,0\n", gives: "n,step\n1,2\n2,-3\n3,0\n"}
  - name: codes that look like numbers
    file: &codes "dial,note,phone,seat,age,range,ref\n+49,(1),123 456 789,12A,65+,1-2,SET-2040\n+1,(2),234 567 890,3B,18+,3-4,OUT-1999\n"
    gives: *codes
    types: text text text text text text text
    warns: ""
  - {name: a comma between small numbers may be a list, file: "n,ids\n1,\"1,5\"\n2,\"12,7\"\n", types: integer text, warns: ambiguous_values}
  - {name: times, file: "n,at\n1,9:05\n2,3:15 PM\n3,12:00 a.m.\n4,7pm\n", gives: "n,at\n1,09:05:00\n2,15:15:00\n3,00:00:00\n4,19:00:00\n"}
  - name: months in seven languages
    file: "n;day\n1;3 févr. 2026\n2;1. März 2026\n3;7 de octubre de 2026\n4;2 mrt 2026\n5;9 maggio 2026\n6;4 dez. 2026\n7;Tuesday, March 3rd, 2026\n8;1er août 2026\n9;Sep 2026\n"
    gives: "n,day\n1,2026-02-03\n2,2026-03-01\n3,2026-10-07\n4,2026-03-02\n5,2026-05-09\n6,2026-12-04\n7,2026-03-03\n8,2026-08-01\n9,2026-09-01\n"
  - {name: months name columns, file: "shop,Jan 2026,Feb 2026\nA,1,2\n", gives: "shop,Jan 2026,Feb 2026\nA,1,2\n"}
  - {name: one column shows the order of another, file: "a,b\n03/25/2024,04/02/2024\n", gives: "a,b\n2024-03-25,2024-04-02\n"}
  - {name: two orders in one column, file: "n,day\n1,25/03/2024\n2,03/25/2024\n", types: integer text, warns: ambiguous_values}
  - {name: infinity among dates, file: "n,until\n1,2026-01-01\n2,infinity\n", types: integer date, warns: ""}
  - {name: a percentage as a decimal, query: type.share=decimal, file: "n,share\n1,9%\n2,112.5%\n", gives: "n,share\n1,0.09\n2,1.125\n"}
  - {name: debits and credits, file: &ledger "n,sum\n1,5.00 DR\n2,7.00 CR\n", warns: ambiguous_values}
  - {name: as decimals, query: type.sum=decimal, file: *ledger, gives: "n,sum\n1,-5.00\n2,7.00\n"}
  - {name: errors are null among text, file: "n,rep\n1,#REF!\n2,#1\n3,NA\n", gives: "n,rep\n1,\n2,#1\n3,NA\n", warns: null_markers}
  - {name: but not in plain text, query: type.rep=text, file: &errors "n,rep\n1,#REF!\n2,NULL\n", gives: *errors, warns: ""}
  - {name: a rounded id among codes, file: "n,id\n1,AB12\n2,4.00638E+12\n3,CD34\n", warns: ambiguous_values}
  - {name: floats as programs write them, file: "n,x\n1,4.00638e+12\n2,1.5E+3\n", warns: ""}
  - {name: euros with a point, file: "n,price\n1,1.250 €\n2,950 €\n", warns: ambiguous_values}
  - {name: zeros after a point beside whole numbers, file: "n,people\n1,1.200\n2,987\n", warns: ambiguous_values}
  - {name: lists of three digits, file: "n,ids\n1,\"101,102\"\n2,\"103,104,105\"\n", types: integer text}
  - {name: a month in digits keeps its spelling, file: &months "n,month\n1,01/2026\n2,12/2025\n", gives: *months, warns: ""}
  - name: dates of logs, and with the year first
    file: "a,b,c\n13/Jan/2026:10:00:00 +0100,2026年10月1日,2026. 10. 1.\n"
    types: timestamptz date date
