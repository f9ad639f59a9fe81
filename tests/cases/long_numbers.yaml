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
