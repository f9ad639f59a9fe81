tables:
  vast: "n,x\n1,1.0e+308\n2,1.0e+308\n3,-1.0e+308\n"
jobs:
  - name: a sum may pass the greatest float on its way
    job: {from: vast, group_by: [], select: [{expr: sum(x) = max(x), as: fits}]}
    gives: "fits\ntrue\n"
  - name: but not end there
    job: {from: vast, where: n < 3, group_by: [], select: [{expr: sum(x), as: total}]}
    fails: {code: bad_value, detail: too large for double precision}
  - name: the average of those terms fits
    job: {from: vast, where: n < 3, group_by: [], select: [{expr: avg(x) = max(x), as: fits}]}
    gives: "fits\ntrue\n"
  - name: and no terms have none
    job: {from: vast, where: n > 3, group_by: [], select: [{expr: avg(x) IS NULL, as: lacks}]}
    gives: "lacks\ntrue\n"
