tables:
  no_orders: "id,n\n"
  one_buyer: "id,m\n1,5\n"
jobs:
  - name: a left side without rows meets no minimum
    job: {from: no_orders, joins: [{dataset: one_buyer, on: id, min_match: {left: 0.9}}]}
    fails: {code: expectation_failed, pointer: /joins/0/min_match, detail: no rows in no_orders}
  - name: nor does a right side that its filter empties
    job: {from: one_buyer, joins: [{dataset: one_buyer, as: b, where: m > 5, on: id, min_match: {right: 0.1}}]}
    fails: {code: expectation_failed, detail: no rows in b}
  - name: nor one under a condition
    job: {from: no_orders, joins: [{dataset: one_buyer, condition: n < m, min_match: {left: 0.9}}]}
    fails: {code: expectation_failed}
  - name: nor one of a query
    job: {from: {query: {from: no_orders, joins: [{dataset: one_buyer, on: id, min_match: {left: 0.9}}]}}}
    fails: {code: expectation_failed}
  - name: nor the rows of a lookup
    job: {from: {rows: []}, joins: [{dataset: one_buyer, on: id, min_match: {left: 0.9}}]}
    fails: {code: expectation_failed}
  - name: a minimum of 0 asks nothing
    job: {from: no_orders, joins: [{dataset: one_buyer, on: id, min_match: {left: 0}}]}
    gives: "id,n,m\n"
