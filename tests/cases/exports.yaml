uploads:
  - name: escaped quotes are detected, and an unquoted path stays
    file: "id,note\n1,\"a \\\"b\\\", c\\\\d\"\n2,C:\\new\n3,\"ends \\\"\"\n"
    gives: "id,note\n1,\"a \"\"b\"\", c\\d\"\n2,C:\\new\n3,\"ends \"\"\"\n"
    warns: ""
  - name: escapes in every row do not hide the delimiter
    file: "1\t\"x \\\"a\\\"\tb\"\n2\t\"y\t\\\"b\\\" c\"\n"
    gives: "column_1,column_2\n1,\"x \"\"a\"\"\tb\"\n2,\"y\t\"\"b\"\" c\"\n"
  - name: escape=none reads backslashes as they stand
    query: escape=none
    file: "id,note\n1,a\\nb\n"
    gives: "id,note\n1,a\\nb\n"
    warns: ""
  - name: folders that end in a backslash are no escapes
    file: "id,folder\n1,\"E:\\tmp\\\"\n2,\"F:\\run\\\"\n"
    gives: "id,folder\n1,E:\\tmp\\\n2,F:\\run\\\n"
    warns: ""
  - name: an escaped delimiter and line end, as MySQL writes them
    query: escape=%5C&header=false
    file: "1\ta\\\tb\\\nc\n2\t\\\\N\n3\t\\N\n"
    gives: "column_1,column_2\n1,\"a\tb\nc\"\n2,\"\\N\"\n3,\n"
  - name: a row of nothing but nulls is a row, and a quoted marker is text
    file: "id,code\n1,\"\\N\"\n\\N,\\N\n2,\\N\n"
    gives: "id,code\n1,\"\\N\"\n,\n2,\n"
    warns: ""
  - name: empty text, also as SQL Server's NUL
    query: empty=text&header=true
    file: "a\tb\n1\t\0\n2\t\"\"\n3\t\n"
    gives: "a,b\n1,\"\"\n2,\"\"\n3,\n"
  - name: UTF-16 without its mark is still told from that
    file: "i\0d\0\n\01\0\n\0"
    fails: {code: bad_encoding}
  - name: a comment may hold a quote, and a quoted cell a comment
    query: comment=%23
    file: "id;note\n# 5;\"odd\n1;\"a\n# b\"\n#\n2;c\n"
    gives: "id,note\n1,\"a\n# b\"\n2,c\n"
    warns: ""
  - name: a header that is one cell short
    file: "mass,kind\nr1,2.5,x\nr2,3.5,y\n"
    gives: "column_1,mass,kind\nr1,2.5,x\nr2,3.5,y\n"
    warns: header_guessed
  - name: one long row is no such header
    file: "id,name\n1,Ada\n2,Lind,Bo\n"
    fails: {code: bad_row, line: 3}
  - name: a count above the table
    file: "2\nname,town\nAda,Oslo\nBo,Lund\n"
    gives: "name,town\nAda,Oslo\nBo,Lund\n"
  - name: a title with more commas than the table
    file: "Probe 7, north wall, 3 May\nnm,counts\n400,12\n401,15\n402,11\n"
    gives: "nm,counts\n400,12\n401,15\n402,11\n"
    warns: rows_skipped
  - name: details above a quoted spacer
    file: "\"IBAN\";\"XX12\"\n\"Saldo\";\"5\"\n\"\"\n\"Wer\";\"Was\";\"Wo\"\n\"Ada\";\"Miete\";\"Oslo\"\n"
    gives: "Wer,Was,Wo\nAda,Miete,Oslo\n"
  - name: the last instant of SQL Server is a timestamp that keeps its digits
    file: "id,until\n1,9999-12-31 23:59:59.9999999\n"
    types: integer timestamp
    gives: "id,until\n1,9999-12-31 23:59:59.9999999\n"
    warns: converted
  - {name: spaces are read, query: delimiter=spaces, file: "  id  depth\n   1    4.5\n  12   10.0 \n", gives: "id,depth\n1,4.5\n12,10.0\n", warns: ""}
  - {name: names of two words are one column, file: "full name\nAda Lind\nBo Ek\n", warns: header_guessed}
  - {name: single quotes are read, query: quote=%27, file: "id,town\n1,'Oslo'\n", gives: "id,town\n1,Oslo\n", warns: ""}
  - {name: NULL is in doubt, file: &nulls "id,town\n1,Oslo\n2,NULL\n", warns: ambiguous_values}
  - {name: NULL is read, query: null=NULL, file: *nulls, gives: "id,town\n1,Oslo\n2,\n", warns: ""}
  - {name: amounts are read, file: "id;sum\n1;7,25-\n2;+3,00\n", gives: "id,sum\n1,-7.25\n2,3.00\n", warns: converted}
  - {name: telephone numbers are no amounts, file: "id,phone\n1,+4930123\n2,+49.30123456\n", warns: ""}
  - name: wrapped rows are found
    file: &wrapped '{"note": "a \"]\" {", "page": {"n": [1, {"rows": 5}], "a/b": [{"id": 1}, {"id": 2}], "more": true}}'
    gives: "id\n1\n2\n"
    warns: ""
  - {name: wrapped rows are read, query: records=/page/a~1b, file: *wrapped, gives: "id\n1\n2\n", warns: ""}
  - {name: a wrong pointer, query: records=/pages, file: *wrapped, fails: {code: bad_file, detail: 'Did you mean "page"'}}
  - {name: a pointer to no list, query: records=/note, file: *wrapped, fails: {code: bad_file}}
  - {name: a pointer through a list, query: records=/1, file: '[{"page": 1}, [{"id": 1}]]', gives: "id\n1\n"}
  - name: every page of a file is read
    query: records=/data
    file: "{\"data\": [{\"id\": 1}]}\n{\"data\": []}\n{\"n\": 3, \"data\": [{\"id\": 2}]}\n"
    gives: "id\n1\n2\n"
  - {name: a wrapper that is cut short, query: records=/data, file: '{"data": [{"id": 1}], "next": ', fails: {code: bad_file}}
