tables:
  python_floats: "{\"n\": 1.5, \"town\": \"Oslo\"}\n{\"n\": NaN, \"town\": NaN}\n{\"n\": 2.5, \"town\": \"NaN Inn\"}\n"

jobs:
  - name: a bare NaN spoils no sum, and is no town
    job: {from: python_floats, group_by: [], select: [{expr: "sum(n)", as: total}, {expr: "count(town)", as: towns}]}
    gives: "total,towns\n4.0,2\n"

uploads:
  - {name: a wrapped list, file: '{"data": [{"id": 1}, {"id": 2}], "next": null}', gives: &ids "id\n1\n2\n", warns: ""}
  - {name: a list in two wrappers, file: '{"result": {"n": 2, "items": [{"id": 1}, {"id": 2}]}, "meta": {"n": 2}}', gives: *ids}
  - {name: empty and plain lists are no rivals, file: '{"errors": [], "tags": ["a"], "users": [{"id": 1}, {"id": 2}]}', gives: *ids}
  - {name: warnings are no column, file: '{"data": [{"id": 1}, {"id": 2}], "warnings": ["a", "b"]}', gives: *ids}
  - name: pages, of which the first is empty
    file: "{\"data\": [], \"next\": 2}\n{\"data\": [{\"id\": 1}], \"next\": 3}\n{\"data\": [{\"id\": 2}], \"next\": null}\n"
    gives: *ids
  - name: pages in two wrappers
    file: '{"result": {"items": [{"id": 1}]}, "meta": {}} {"result": {"items": [{"id": 2}]}, "meta": {}}'
    gives: *ids
  - name: pages that say so, beside fields of their own
    file: "{\"url\": \"/u\", \"has_more\": true, \"users\": [{\"id\": 1}]}\n{\"url\": \"/u\", \"users\": [{\"id\": 2}]}\n"
    gives: *ids
  - {name: an empty answer has no row, file: '{"data": [], "next": null}', fails: {code: empty_file}}
  - name: several lists are refused with their pointers
    file: &several '{"data": [{"id": 1}, {"id": 2}], "more": {"a/b": [{"tag": "x"}]}}'
    fails: {status: 422, code: bad_file, detail: 'records with the pointer to their list: "/data", "/more/a~1b"'}
  - {name: records chooses among lists, query: records=/data, file: *several, gives: *ids}
  - {name: errors do not stand in for the rows, file: '{"data": [], "errors": [{"code": 5}]}', fails: {code: bad_file}}
  - {name: the empty pointer reads one row, query: records=, file: *several, types: list struct, warns: ""}

  - name: orders keep their items
    file: "{\"id\": 1, \"items\": [{\"n\": 5}]}\n{\"id\": 2, \"items\": []}\n"
    types: integer list
  - name: wrapped orders keep their items
    file: "{\"order\": {\"id\": 1, \"items\": [{\"n\": 5}]}}\n{\"order\": {\"id\": 2, \"items\": []}}\n"
    types: struct
  - name: orders without ids keep their items
    file: "{\"total\": 5, \"items\": [{\"n\": 5}]}\n{\"total\": 6, \"items\": [{\"n\": 6}]}\n"
    types: integer list
  - name: conversations keep their messages
    file: "{\"messages\": [{\"t\": \"a\"}]}\n{\"messages\": [{\"t\": \"b\"}]}\n"
    types: list
  - name: a log keeps its errors
    file: "{\"status\": 500, \"errors\": [{\"n\": 5}]}\n{\"status\": 200}\n"
    types: integer list
  - {name: lines of lists are rows, file: "{\"a\": [1, 2]}\n{\"a\": [3]}\n", types: list}
  - {name: an object with a struct is a row, file: '{"cell": {"x": 1, "y": 2}, "n": 5}', types: struct integer}
  - {name: unlike structs are a row, file: '{"user": {"id": 1, "name": "a"}, "order": {"id": 5, "n": 3}}', types: struct struct}
  - {name: lists of two lengths are a row, file: '{"a": [1, 2], "b": [3]}', types: list list}
  - {name: an order without items is a row, file: '{"id": 1, "items": []}', gives: "id,items\n1,[]\n"}

  - {name: records by id, file: '{"ida": {"t": "a", "n": 5}, "ole": {"n": 6, "t": "b"}}', gives: "key,t,n\nida,a,5\nole,b,6\n"}
  - {name: one record by id, file: '{"007": {"n": 5}}', gives: "key,n\n007,5\n"}
  - {name: a record keeps its own key, file: '{"u1": {"key": "a"}, "u2": null}', gives: "key,key_2\nu1,a\nu2,\n"}
  - {name: records by id keep their lists, file: '{"u1": {"a": [{"n": 5}]}, "u2": {"a": [{"n": 6}]}}', types: text list}
  - {name: a bad record by id has its line, file: "{\"u1\": {\"n\": 5},\n\"u2\": {\"n\": x}}", fails: {code: bad_row, line: 2}}

  - {name: lists of columns, file: '{"id": [1, 2], "n": [5, 6]}', gives: &table "id,n\n1,5\n2,6\n", warns: ""}
  - {name: a column of structs, file: '{"id": [1, 2], "at": [{"x": 1}, {"x": 2}]}', types: integer struct}
  - {name: a bad cell in a column, file: '{"id": [1, 2], "n": [5, nope]}', fails: {code: bad_row}}
  - {name: columns by position, file: '{"id": {"0": 1, "1": 2}, "n": {"0": 5, "1": 6}}', gives: *table}
  - {name: an index of numbers stays, file: '{"n": {"7": 5, "9": 6}}', gives: "index,n\n7,5\n9,6\n", types: integer integer}
  - {name: an index of text stays, file: '{"n": {"a": 5, "b": 6}, "t": {"a": "x", "b": "y"}}', gives: "index,n,t\na,5,x\nb,6,y\n"}

  - {name: columns with data, file: '{"columns": ["id", "n"], "data": [[1, 5], [2, 6]]}', gives: *table, warns: ""}
  - {name: data before its columns, file: '{"data": [[1, 5], [2, 6]], "index": [0, 1], "columns": ["id", "n"]}', gives: *table}
  - {name: described columns, file: '{"columns": [{"name": "id"}, {"name": "n"}], "rows": [[1, 5], [2, 6]]}', gives: *table}
  - {name: data with an index, file: '{"columns": ["n"], "index": ["a", "b"], "data": [[5], []]}', gives: "index,n\na,5\nb,\n"}
  - {name: an index that is short, file: '{"columns": ["n"], "index": ["a"], "data": [[5], [6]]}', fails: {code: bad_file}}
  - {name: columns with no data, file: '{"columns": ["id", "n"], "data": []}', gives: "id,n\n", warns: no_rows}
  - name: a schema is not the rows
    file: '{"schema": {"fields": [{"name": "id"}]}, "data": [{"id": 1}, {"id": 2}]}'
    gives: *ids

  - {name: lists under a header, file: '[["id", "n"], [1, 5], [2, 6]]', gives: *table, warns: ""}
  - {name: wrapped lists, file: '{"range": "A1:B3", "values": [["id", "n"], [1, 5], [2, 6]]}', gives: *table}
  - {name: pages of lists, query: records=/v, file: '{"v": [["id"], [1]]} {"v": [["id"], [2]]}', gives: *ids}
  - {name: lists with no header, file: '[[1, "a"], [2], [3, "c", true]]', gives: "column_1,column_2,column_3\n1,a,\n2,,\n3,c,true\n"}
  - {name: digits are no header, file: '[["1", "a"], ["2", "b"]]', gives: "column_1,column_2\n1,a\n2,b\n"}
  - {name: words may be a header, file: &words '[["a", "b"], ["c", "d"]]', gives: "a,b\nc,d\n", warns: header_guessed}
  - {name: header settles it, query: header=false, file: *words, gives: "column_1,column_2\na,b\nc,d\n", warns: ""}
  - {name: objects have no header, query: header=false, file: '[{"id": 1}]', fails: {code: invalid_request}}
  - {name: a list that is too long, file: &long '[["id"], [1], [7, 8], [2]]', fails: {code: bad_row}}
  - {name: a long list is skipped, query: on_bad_row=skip, file: *long, gives: *ids}

  - {name: bare infinities, file: '[{"n": -Infinity}, {"n": Infinity}, {"n": 1.5}]', types: float}
  - name: a bare NaN is null at any depth, and a string keeps it
    file: '[{"t": "a\" NaN", "n": NaN, "all": [1, NaN]}]'
    gives: "t,n,all\n\"a\"\" NaN\",,\"[1,null]\"\n"
