tables:
  bank: "payee,amount\nACME,-80.00\nBolt,1.50\n"
  books: "payee,amount,entry\nacme,80.00,1\nbolt,1.5,2\n"
  days: "day,a\n2025-01-01,1\n9999-12-31,2\n"
  moments: "at,b\n2025-01-01 00:00:00,midnight\n2025-01-01 12:00:00,noon\n"
  instants: "at,c\n2025-01-01T12:00:00Z,noon\n"
  validity: "since,until,price\n2024-01-01,9999-12-31,5\n"
  gaps: "k,n\n,1\n,2\n3,3\n"
  apart: "k,m\n7,1\n"
jobs:
  - name: normalize leaves amounts as numbers
    job: {from: bank, joins: [{dataset: books, on: [payee, amount], normalize: [case, punctuation]}]}
    gives: "payee,amount,entry\nBolt,1.50,2\n"
  - name: a date meets a timestamp as its midnight
    job: {from: days, joins: [{dataset: moments, on: [{left: day, right: at}]}], select: [a, b]}
    gives: "a,b\n1,midnight\n"
  - name: a date against an instant names a cast
    job: {from: days, joins: [{dataset: instants, on: [{left: day, right: at}]}]}
    fails: {code: incompatible_keys, detail: 'CAST(\"at\" AS date)'}
  - name: and that cast matches
    job: {from: days, joins: [{dataset: instants, on: [{left: day, right: {expr: 'CAST("at" AS date)'}}]}], select: [a, c]}
    gives: "a,c\n1,noon\n"
  - name: a validity may end in 9999
    job: {from: moments, joins: [{dataset: validity, condition: at BETWEEN since AND until}], select: [b, price]}
    gives: "b,price\nmidnight,5\nnoon,5\n"
  - name: where nulls match, expect counts them
    job: {from: apart, joins: [{dataset: gaps, on: k, nulls_match: true, expect: many_to_one}]}
    fails: {code: expectation_failed}
  - name: and otherwise it does not
    job: {from: gaps, joins: [{dataset: gaps, as: b, on: k, expect: one_to_one}]}
    gives: "k,n,n_b\n3,3,3\n"
    warns: ""
  - name: a join without any match warns
    job: {from: gaps, joins: [{dataset: apart, type: left, on: k}]}
    warns: no_matches
  - name: but not an anti join
    job: {from: gaps, joins: [{dataset: apart, type: anti, on: k}]}
    warns: ""
  - name: nor one with an input that has no rows
    job: {from: gaps, joins: [{dataset: apart, where: m > 1, on: k}]}
    warns: ""
  - name: a join whose matches a later filter drops does not warn
    job: {from: bank, joins: [{dataset: books, on: amount}], where: bank.amount < 0}
    gives: "payee,amount,payee_books,entry\n"
    warns: ""
  - name: a join without any match warns also where a later filter drops all rows
    job: {from: gaps, joins: [{dataset: apart, on: k}], where: m > 5}
    warns: no_matches
  - name: a filter that could fail sees only the rows that matched
    job: {from: gaps, joins: [{dataset: books, on: [{left: k, right: {expr: entry + 2}}]}], where: 3 / (n - 1) > 0 AND n > 0, select: [n]}
    gives: "n\n3\n"
