uploads:
  - name: every value stands as it was typed
    file: "id,zip,price,big,ok,day\n1,007,1.50,123456789012345678901234,TRUE,2025-01-31\n2,010,2,5,false,2025-02-01\n"
    types: integer text decimal decimal boolean date
    gives: "id,zip,price,big,ok,day\n1,007,1.50,123456789012345678901234,TRUE,2025-01-31\n2,010,2,5,false,2025-02-01\n"
    warns: ""
  - name: a European export, with a title, blank rows and a byte-order mark
    file: "\uFEFFUmsatz 2025\r\n\r\nTag;Betrag;\r\n31.01.2025;1.234,50;\r\n;;\r\n01.02.2025;7,5;\r\n"
    types: date decimal
    gives: "Tag,Betrag\n2025-01-31,1234.50\n2025-02-01,7.5\n"
    warns: rows_skipped converted converted
  - name: two colons and no header
    file: "1::A, B::x\n2::C::y\n"
    gives: "column_1,column_2,column_3\n1,\"A, B\",x\n2,C,y\n"
    warns: header_guessed
  - name: a quote inside a cell is text
    file: "id,part\n1,12\" pipe\n2,bolt\n"
    gives: "id,part\n1,\"12\"\" pipe\"\n2,bolt\n"
  - name: NA is null among numbers, and text among text
    file: "n,country\n1,NA\nNA,SE\n"
    gives: "n,country\n1,NA\n,SE\n"
    warns: null_markers
  - name: a date with two readings stays text
    file: "id,day\n1,03/04/2025\n"
    types: integer text
    warns: ambiguous_values
  - name: date_format settles it
    query: date_format=%25d/%25m/%25Y
    file: "id,day\n1,03/04/2025\n"
    gives: "id,day\n1,2025-04-03\n"
  - name: a footer is no row
    file: "id,n\n1,5\n2,6\n3,7\nTotal,18\n"
    types: integer integer
    warns: rows_skipped
  - name: skip_footer drops it
    query: skip_footer=1
    file: "id,n\n1,5\nTotal,5\n"
    gives: "id,n\n1,5\n"
  - name: short rows and repeated names
    file: "a,a,\n1,2,3\n4\n"
    gives: "a,a_2,column_3\n1,2,3\n4,,\n"
    warns: short_rows
  - name: a long row
    file: "a,b\n1,2\n3,4\n5,6,7\n"
    fails: {code: bad_row, line: 4}
  - name: a long row, skipped
    query: on_bad_row=skip
    file: "a,b\n1,2\n3,4\n5,6,7\n"
    gives: "a,b\n1,2\n3,4\n"
    warns: rows_rejected
  - name: a quote that never closes
    file: "a,b\n1,x\n2,\"y\n3,z\n"
    fails: {code: bad_row, line: 3}
  - name: a cell that does not fit its declared type
    query: type.n=integer
    file: "n,m\n1,1\nx,2\n"
    fails: {code: bad_value, line: 3}
  - name: nothing at all
    file: ""
    fails: {code: empty_file}
  - name: JSON keeps its digits and its nesting
    file: '[{"id": 12345678901234567890123, "tags": ["a"]}, {"id": 2, "more": {"x": 1.10}}]'
    types: decimal list struct
    gives: "id,tags,more\n12345678901234567890123,\"[\"\"a\"\"]\",\n2,,\"{\"\"x\"\":1.10}\"\n"
  - name: JSON that was cut
    file: '[{"id": 1}, {"id"'
    fails: {code: bad_file}
  - name: JSON under a comment is not taken for delimited text
    file: "// export\n[{\"id\": 1, \"n\": 2}]"
    fails: {code: bad_file, detail: under a comment}
