tables:
  pets: "owner,name\n2,Rex\n1,Tom\n,Stray\n2,Nemo\n9,Kiwi\n"
  owners: "owner,name\n1,Ines\n2,Omar\n3,Pia\n,Nobody\n"
  sizes: "size,cm\nS,10\nL,30\n"
jobs:
  - name: inner
    job: {from: pets, joins: [{dataset: owners, on: owner}]}
    gives: "owner,name,name_owners\n2,Rex,Omar\n1,Tom,Ines\n2,Nemo,Omar\n"
  - name: left
    job: {from: pets, joins: [{dataset: owners, type: left, on: owner}]}
    gives: "owner,name,name_owners\n2,Rex,Omar\n1,Tom,Ines\n,Stray,\n2,Nemo,Omar\n9,Kiwi,\n"
  - name: right keeps the right key
    job: {from: pets, joins: [{dataset: owners, type: right, on: owner}]}
    gives: "owner,name,name_owners\n2,Rex,Omar\n1,Tom,Ines\n2,Nemo,Omar\n3,,Pia\n,,Nobody\n"
  - name: full with an indicator
    job: {from: pets, joins: [{dataset: owners, type: full, on: owner, indicator: side}], select: [owner, side]}
    gives: "owner,side\n2,both\n1,both\n,left_only\n2,both\n9,left_only\n3,right_only\n,right_only\n"
  - name: semi
    job: {from: owners, joins: [{dataset: pets, type: semi, on: owner}]}
    gives: "owner,name\n1,Ines\n2,Omar\n"
  - name: anti keeps a null key
    job: {from: owners, joins: [{dataset: pets, type: anti, on: owner}]}
    gives: "owner,name\n3,Pia\n,Nobody\n"
  - name: cross
    job: {from: sizes, joins: [{dataset: sizes, as: b, type: cross}], select: [size, size_b]}
    gives: "size,size_b\nS,S\nS,L\nL,S\nL,L\n"
    warns: ""
  - name: cross with a rule column still multiplies on purpose
    job: {from: sizes, joins: [{dataset: owners, type: cross, rule: by}], select: [size, name, by]}
    gives: "size,name,by\nS,Ines,1\nS,Omar,1\nS,Pia,1\nS,Nobody,1\nL,Ines,1\nL,Omar,1\nL,Pia,1\nL,Nobody,1\n"
    warns: ""
  - name: an as-of join takes the closest row under a further rule too
    job:
      from: pets
      joins: [{dataset: owners, asof: {left: owner, right: owner}, condition: "pets.owner < 2", otherwise: [{condition: "pets.owner > 2"}], rule: by}]
      select: [pets.name, owners.name, by]
    gives: "name,name_owners,by\nTom,Ines,1\nKiwi,Pia,2\n"
  - name: qualified names
    job: {from: pets, joins: [{dataset: owners, as: o, on: owner}], naming: qualified, limit: 1}
    gives: "pets::owner,pets::name,o::owner,o::name\n2,Rex,2,Omar\n"
  - name: overlap fills from the other side
    job: {from: pets, joins: [{dataset: owners, type: left, on: owner, overlap: prefer_right}]}
    gives: "owner,name\n2,Omar\n1,Ines\n,Stray\n2,Omar\n9,Kiwi\n"
  - name: a later join uses the merged key
    job:
      from: pets
      joins: [{dataset: owners, type: full, on: owner}, {dataset: owners, as: again, on: owner}]
      select: [pets._row, again.name]
    gives: "_row,name_again\n1,Omar\n2,Ines\n4,Omar\n,Pia\n"
  - name: distinct, then order, then limit
    job: {from: pets, select: [owner], distinct: true, order_by: [{column: owner, desc: true}], limit: 3}
    gives: "owner\n9\n2\n1\n"
  - name: output options
    job:
      from: pets
      joins: [{dataset: owners, type: left, on: owner}]
      where: owner <> 2
      output: {delimiter: "|", quoting: all, ragged: true, header: false}
    gives: "\"1\"|\"Tom\"|\"Ines\"\n\"9\"|\"Kiwi\"\n"
  - name: JSON lines
    job: {from: sizes, output: {format: jsonl}}
    gives: "{\"size\":\"S\",\"cm\":10}\n{\"size\":\"L\",\"cm\":30}\n"
  - name: a misspelt column
    job: {from: pets, joins: [{dataset: owners, on: [ownr]}]}
    fails: {code: unknown_column, pointer: /joins/0/on/0, detail: 'Did you mean "owner"'}
  - name: a misspelt field
    job: {from: pets, selct: [name]}
    fails: {code: invalid_request, detail: '"select"'}
  - name: nothing to match on
    job: {from: pets, joins: [{dataset: owners}]}
    fails: {code: invalid_job}
  - name: max_rows
    job: {from: pets, joins: [{dataset: owners, on: owner}], max_rows: 2}
    fails: {code: too_many_rows}
  - name: a division by zero
    job: {from: pets, select: [{expr: 10 / (owner - 1), as: share}]}
    fails: {code: bad_value, pointer: /select/0/expr}
  - name: no subquery
    job: {from: pets, where: owner IN (SELECT 1)}
    fails: {code: invalid_expression}
  - name: no unbounded value
    job: {from: pets, select: [{expr: "repeat(name, 2000000000)", as: long}]}
    fails: {code: too_large}
