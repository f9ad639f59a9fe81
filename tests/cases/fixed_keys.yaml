tables:
  visits: "day,shop,paid,open\n2025-01-01,1,1.50,true\n,0,0.00,\n1970-01-01,,,false\n2025-01-01,1,1.50,true\n,,1.25,\n2025-01-02,-1,-2,false\n"
  rates: "day,shop,paid,rate\n2025-01-01,1,1.500,a\n,0,-2.000,b\n2025-01-03,-1,1.251,c\n"
  stamps: "day,note\n2025-01-01 00:00:00,midnight\n2025-01-02 00:00:01,later\n"
jobs:
  - name: a null date is one group, and not the day 0
    job: {from: visits, group_by: [day], select: [day, {expr: count(*), as: "n"}]}
    gives: "day,n\n2025-01-01,2\n,2\n1970-01-01,1\n2025-01-02,1\n"
  - name: a null among several keys is not 0
    job: {from: visits, group_by: [open, shop], select: [open, shop, {expr: count(*), as: "n"}]}
    gives: "open,shop,n\ntrue,1,2\n,0,1\nfalse,,1\n,,1\nfalse,-1,1\n"
  - name: a decimal key keeps its spelling, and null is not 0
    job: {from: visits, group_by: [paid], select: [paid, {expr: count(*), as: "n"}]}
    gives: "paid,n\n1.50,2\n0.00,1\n,1\n1.25,1\n-2,1\n"
  - name: two distinct counts of the same values stay apart
    job: {from: visits, group_by: [], select: [{expr: count(DISTINCT shop), as: a}, {expr: count(DISTINCT shop * shop), as: b}, {expr: count(*), as: "n"}]}
    gives: "a,b,n\n3,2,6\n"
  - name: decimals of two scales
    job: {from: visits, joins: [{dataset: rates, on: paid}], select: [paid, rate]}
    gives: "paid,rate\n1.50,a\n1.50,a\n-2,b\n"
  - name: a date and an integer, where nulls match
    job: {from: visits, joins: [{dataset: rates, on: [day, shop], nulls_match: true}], select: [day, shop, rate]}
    gives: "day,shop,rate\n2025-01-01,1,a\n,0,b\n2025-01-01,1,a\n"
  - name: a date is its midnight
    job: {from: visits, joins: [{dataset: stamps, on: day}], select: [shop, note]}
    gives: "shop,note\n1,midnight\n1,midnight\n"
  - name: a report shows dates, and not their counts of days
    job: {from: visits, joins: [{dataset: rates, on: day}], report: true}
    report:
      left: {matched_rows: 2, null_key_rows: 2, unmatched_sample: [["1970-01-01"], ["2025-01-02"]]}
      right: {unmatched_sample: [["2025-01-03"]]}
