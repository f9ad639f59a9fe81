# Numbers that no one type holds.
tables:
  floats: "id\n2.0e0\n1.0e1\n9.5e0\n"
  small: "id\n2\n30\n100\n"
  more: "id,m\n10,ten\n100,hundred\n"
  odd: "id\n2\n9007199254740993\n"
  round: "id\n30\n1000000000000000000\n"
  cents: "id\n9.50\n100.25\n"
  widest: "id\n10\n10000000000000000000000000000000000000\n"
  printed: "x\n1.000000000000000000e+01\n1.000000000000000056e-01\n9.000000000000000000e+00\n"
  precise: "x\n1e-05\n0.12345678901234567890\n"
  long: "id\n10.5\n1234567890123456789012345678901234567890\n9.50\n2\n9.5\n"
  codes: "id,n\n1234567890123456789012345678901234567890,1\n1234567890123456789012345678901234567891,2\n1234567890123456789012345678901234567890,3\n30,4\n"
  gaps: "id\n10.5\n-\n9.5\n1234567890123456789012345678901234567890\n"
  third: "n,x\n1,600000\n2,700000.25\n3,0.333333333333333333333333333333333333333333333\n"
jobs:
  - name: a key merged from floats and 64-bit integers is ordered by value
    job:
      from: floats
      joins: [{query: {from: small, select: [{expr: "CAST(id AS bigint)", as: id}]}, as: s, type: full, on: id}]
      order_by: [id]
    gives: "id\n2.0e0\n9.5e0\n1.0e1\n30\n100\n"
  - name: and meets a further key by value
    job: {from: floats, joins: [{dataset: round, type: full, on: id}, {dataset: more, on: id}], select: [m]}
    gives: "m\nten\n"
  - name: an integer that a float would change is handed on
    job: {from: floats, joins: [{dataset: odd, type: right, on: id}]}
    gives: "id\n2.0e0\n9007199254740993\n"
  - name: but not ordered among floats
    job: {from: floats, joins: [{dataset: odd, type: full, on: id}], order_by: [id]}
    fails: {code: bad_value, detail: "9007199254740993"}
  - name: the cast that the refusal names keeps its digits
    job:
      from: floats
      joins: [{dataset: odd, type: full, on: id}]
      where: CAST(CAST(id AS text) AS numeric) > 9007199254740992
    gives: "id\n9007199254740993\n"
  - name: a union of floats and long integers is ordered by value
    job: {from: {union: [floats, round]}, order_by: [id]}
    gives: "id\n2.0e0\n9.5e0\n1.0e1\n30\n1000000000000000000\n"
  - name: decimals that need more than 38 digits together are not ordered as text
    job: {from: {union: [cents, widest]}, order_by: [id]}
    fails: {code: bad_value}
  - name: floats that were printed with spare digits are ordered by value, and keep those
    job: {from: printed, order_by: [x]}
    gives: "x\n1.000000000000000056e-01\n9.000000000000000000e+00\n1.000000000000000000e+01\n"
  - name: digits that no float has are not rounded
    job: {from: precise, order_by: [x]}
    fails: {code: bad_value, detail: "0.12345678901234567890"}
  - name: a number past 38 digits is given back as typed
    job: {from: long}
    gives: "id\n10.5\n1234567890123456789012345678901234567890\n9.50\n2\n9.5\n"
  - name: and its column is not ordered as text
    job: {from: long, order_by: [id]}
    fails: {code: bad_value, detail: "No decimal of 38 digits"}
  - name: nor summed
    job: {from: long, group_by: [], select: [{expr: "sum(id)", as: total}]}
    fails: {code: bad_value}
  - name: nor ordered in a union
    job: {from: {union: [small, long]}, order_by: [id]}
    fails: {code: bad_value}
  - name: nor among odd cells
    job: {from: gaps, order_by: [id]}
    fails: {code: ambiguous_values}
  - name: nor among the rows of a job
    job: {from: {rows: [{id: "10.5"}, {id: "9.5"}, {id: "1234567890123456789012345678901234567890"}]}, order_by: [id]}
    fails: {code: bad_value}
  - name: the rows without it are ordered by value
    job: {from: long, where: "length(CAST(id AS text)) < 9", order_by: [id]}
    gives: "id\n2\n9.50\n9.5\n10.5\n"
  - name: its column has each value once
    job: {from: long, distinct: true}
    gives: "id\n10.5\n1234567890123456789012345678901234567890\n9.50\n2\n"
  - name: long codes are groups
    job: {from: codes, group_by: [id], select: [id, {expr: "sum(n)", as: total}]}
    gives: "id,total\n1234567890123456789012345678901234567890,4\n1234567890123456789012345678901234567891,2\n30,4\n"
  - name: and keys
    job: {from: codes, joins: [{dataset: long, type: semi, on: id}], select: [n]}
    gives: "n\n1\n3\n"
  - name: against integers too
    job: {from: codes, joins: [{dataset: small, type: semi, on: id}], select: [n]}
    gives: "n\n4\n"
  - name: and are found by a constant
    job: {from: codes, where: "id = '1234567890123456789012345678901234567891' OR id = 30", select: [n]}
    gives: "n\n2\n4\n"
  - name: TRY_CAST gives null for a number that does not fit
    job: {from: long, select: [{expr: "TRY_CAST(id AS integer)", as: n}, {expr: "CAST(id AS float) > 10", as: big}]}
    gives: "n,big\n11,true\n,true\n10,false\n2,false\n10,false\n"
  - name: a long fraction leaves room for the sum of the other numbers
    job: {from: third, where: "n < 3", group_by: [], select: [{expr: "round(sum(x), 2)", as: s}]}
    gives: "s\n1300000.25\n"
