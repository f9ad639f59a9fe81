tables:
  payees: "name\nKap Dental\nBrandt GmbH & Co. KG\nHarbor Fund II\nPinewod Dental\nHarbour Fund III\n"
  firms: "name,id\nPinewood Dental,1\nWeiss GmbH & Co. KG,2\nHarbor Fund III,3\n"
jobs:
  - name: no match on a trade's word or a legal form alone, nor across Roman numerals
    job: {from: payees, joins: [{dataset: firms, fuzzy: {on: name}}], select: [name, id]}
    gives: "name,id\nPinewod Dental,1\nHarbour Fund III,3\n"
  - name: whatever the threshold
    job: {from: payees, where: "name = 'Kap Dental'", joins: [{dataset: firms, fuzzy: {on: name, threshold: 0}}], select: [id]}
    gives: "id\n"
