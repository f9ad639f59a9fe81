tables:
  sales: "shop,n\nNORD,1\nSüd,2\nSüd,3\nwest.,4\n,5\nOst,6\n"
  shops: "shop,m\nNord,1\nSüd,2\nWest,3\nOst,4\nOst,5\n"
jobs:
  - name: counts, samples and the smallest suggestions
    job: {from: sales, joins: [{dataset: shops, on: shop}], report: true}
    report:
      relationship: many_to_many
      output_rows: 4
      left: {rows: 6, matched_rows: 3, null_key_rows: 1, distinct_keys: 4, unmatched_sample: [[NORD], [west.]]}
      right: {matched_rows: 3, duplicate_keys: 1, unmatched_sample: [[Nord], [West]]}
      largest_keys: [{key: [Süd], left_rows: 2, right_rows: 1}, {key: [Ost], left_rows: 1, right_rows: 2}]
      suggestions:
        - {normalize: [case, punctuation], rows_gained: 2, keys_merged: 0, example: {left: [west.], right: [West]}}
        - {normalize: [case], rows_gained: 1}
  - name: a failed expectation names the key
    job: {from: sales, joins: [{dataset: shops, on: shop, expect: many_to_one}]}
    fails: {code: expectation_failed, detail: '["Ost"] (2 rows)'}
  - name: too few rows match
    job: {from: sales, joins: [{dataset: shops, on: shop, min_match: {left: 0.6}}]}
    fails: {code: expectation_failed, detail: NORD}
  - name: just enough rows match
    job: {from: sales, joins: [{dataset: shops, on: shop, multiple: last, min_match: {left: 0.5}}], select: ["n", m]}
    gives: "n,m\n2,2\n3,2\n6,5\n"
