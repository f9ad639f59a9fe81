tables:
  whole: "k,a\n12,twelve\n9007199254740993,odd\n0,zero\n7,seven\n"
  exact: "k,b\n12.00,p\n9007199254740992,q\n-0.0,r\n"
  codes: "k,c\n007,agent\n12,dozen\n"
  here: "at,a\n2025-03-01T12:00:00Z,noon\n"
  there: "at,b\n2025-03-01T14:00:00.000+02:00,two\n"
  composed: "k,n\nCaf\u00e9,1\n"
  decomposed: "k,m\nCafe\u0301,2\n"
  trades: "at,qty\n2025-01-01 10:00:00,1\n2025-01-01 10:20:00,2\n"
  quotes: "at,price\n2025-01-01 09:58:00,1.50\n2025-01-01 09:58:00,1.60\n2025-01-01 10:21:00,1.70\n"
  bands: "low,high,band\n0,9,small\n10,99,large\n"
jobs:
  - name: numbers match by value, to the last digit
    job: {from: whole, joins: [{dataset: exact, on: k}]}
    gives: "k,a,b\n12,twelve,p\n0,zero,r\n"
  - name: zeros against a number are in doubt
    job: {from: whole, joins: [{dataset: codes, on: k}]}
    fails: {code: ambiguous_values, detail: zeros}
  - name: plain text against a number is compared as text
    job: {from: whole, joins: [{query: {from: codes, select: [{expr: "k::text", as: k}, c]}, as: codes, on: k}]}
    gives: "k,a,c\n12,twelve,dozen\n"
    warns: key_types_differ
  - name: zeros that a spreadsheet stripped
    job: {from: whole, joins: [{dataset: codes, on: k, normalize: [zeros]}]}
    gives: "k,a,c\n12,twelve,dozen\n7,seven,agent\n"
  - name: instants match across zones
    job: {from: here, joins: [{dataset: there, on: at}], select: [a, b]}
    gives: "a,b\nnoon,two\n"
  - name: text matches up to canonical equivalence
    job: {from: composed, joins: [{dataset: decomposed, on: k}], select: ["n", m]}
    gives: "n,m\n1,2\n"
  - name: an expression as a key
    job: {from: whole, joins: [{dataset: exact, on: [{left: {expr: k + 5}, right: k}]}], select: [a, b]}
    gives: "a,b\nseven,p\n"
  - name: a number cannot meet an instant
    job: {from: whole, joins: [{dataset: here, on: [{left: k, right: at}]}]}
    fails: {code: incompatible_keys}
  - name: as of, within a tolerance, the last of equals
    job: {from: trades, joins: [{dataset: quotes, type: left, asof: {left: at, right: at, tolerance: 10m}}], select: [qty, price]}
    gives: "qty,price\n1,1.60\n2,\n"
  - name: a range
    job: {from: whole, joins: [{dataset: bands, condition: k BETWEEN low AND high}], select: [a, band]}
    gives: "a,band\ntwelve,large\nzero,small\nseven,small\n"
  - name: a sign right after a comparison belongs to the number
    job: {from: whole, where: "k>-2 AND k>=-1 AND k<>-3 AND -k<-6 AND k>+7 AND k-+12=0", select: [a]}
    gives: "a\ntwelve\n"
