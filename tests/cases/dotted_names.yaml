tables:
  d: "x,d.x,user.id\n1.5,10,7\n2.25,20,8\n"
  members: "id,name\n7,Ida\n"
jobs:
  - name: SQL tells an input's column from a name with a dot, and each keeps its spelling
    job: {from: d, select: [{expr: d.x, as: own}, {expr: '"d.x"', as: dotted}, {expr: 'D."d.x"', as: both}]}
    gives: "own,dotted,both\n1.5,10,10\n2.25,20,20\n"
  - name: in a filter too
    job: {from: d, where: 'd.x < 2 AND "d.x" = 10', select: [x]}
    gives: "x\n1.5\n"
  - name: and in aggregates
    job: {from: d, group_by: [], select: [{expr: sum(d.x), as: own}, {expr: 'sum("d.x")', as: dotted}]}
    gives: "own,dotted\n3.75,30\n"
  - name: and in having
    job: {from: d, group_by: [x, d.x], select: [d.x], having: d.x < 2}
    gives: "d.x\n10\n"
  - name: after an alias, the rest is the name
    job: {from: d, where: 'd."user".id = 7', select: ["d::user.id"]}
    gives: "user.id\n7\n"
  - name: a lookup's key may have a dot
    job: {from: {rows: [{user.id: 7}]}, joins: [{dataset: members, on: [{left: user.id, right: id}]}], select: [name]}
    gives: "name\nIda\n"
  - name: or lie within an object
    job: {from: {rows: [{user: {id: 7}}]}, joins: [{dataset: members, on: [{left: user.id, right: id}]}], select: [name]}
    gives: "name\nIda\n"
  - name: also after an alias
    job: {from: {rows: [{user: {id: 7}}], as: r}, joins: [{dataset: members, condition: 'r."user".id = id'}], select: [name]}
    gives: "name\nIda\n"
  - name: a field that the objects lack is null
    job: {from: {rows: [{user: {n: 7}}]}, joins: [{dataset: members, on: [{left: user.id, right: id}]}], select: [name]}
    gives: "name\n"
  - name: a key with the right side's alias is not taken for a field that the rows lack
    job: {from: {rows: [{id: 7}]}, joins: [{dataset: members, on: members.id}]}
    fails: {code: unknown_column, pointer: /joins/0/on/0}
