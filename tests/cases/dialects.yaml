uploads:
  # Single quotes
  - {name: single quotes around all text, file: "id,town\n1,'Oslo'\n2,'Lund'\n", gives: "id,town\n1,Oslo\n2,Lund\n", warns: ""}
  - name: single quotes around a header, commas and doubled quotes
    file: "'id';'note'\n1;'a; b'\n2;'it''s'\n3;NULL\n"
    query: null=NULL
    gives: "id,note\n1,a; b\n2,it's\n3,\n"
  - {name: an apostrophe that was not doubled, file: "id,name\n1,'O'Brien'\n2,'Ek'\n", gives: "id,name\n1,O'Brien\n2,Ek\n"}
  - {name: single quotes only where needed, file: "id,name\n1,'Lind, Ada'\n2,Bo\n", gives: "id,name\n1,\"Lind, Ada\"\n2,Bo\n"}
  - {name: apostrophes stay, file: &apostrophes "name,era\n't Hooft,'90s\nthe Smiths','80s\n", gives: *apostrophes}
  - {name: some quoted sayings stay, file: &sayings "id,note\n1,'Be yourself'\n2,none given\n3,'Less is more'\n", gives: *sayings}
  - {name: sayings beside bare text stay, file: &authors "id,who,said\n1,Ada,'Go on'\n2,Bo,'Stop'\n", gives: *authors}
  - {name: leading apostrophes of a spreadsheet stay, file: &codes "n,zip,tel\n1,'0123,'0456\n2,'0124,'0457\n", gives: *codes}
  - {name: a given quote holds, query: quote=%22, file: &given "id,town\n1,'Oslo'\n", gives: *given}

  # Spaces
  - name: columns lined up on the left, with spaces in cells and empty cells
    file: |
      id  full name  n
      1   Åda Lind   5
      22             6
      3   Bo Ek
    gives: "id,full name,n\n1,Åda Lind,5\n22,,6\n3,Bo Ek,\n"
    warns: ""
  - name: columns lined up on the right, with an index and timestamps
    file: |2
         id full name   amount                 day
      0   1  Ada Lind     1.50 2024-01-01 10:00:00
      1  22        Bo  1200.25 2024-01-02 11:00:00
    gives: "column_1,id,full name,amount,day\n0,1,Ada Lind,1.50,2024-01-01 10:00:00\n1,22,Bo,1200.25,2024-01-02 11:00:00\n"
  - name: commas in lined-up cells, under no title
    file: "name       n\nLind, Ada  5\nEk, Bo     6\n"
    gives: "name,n\n\"Lind, Ada\",5\n\"Ek, Bo\",6\n"
  - name: a title above lined-up columns
    file: "Stock list\n\nitem      n\nred pen   5\nink      12\n"
    gives: "item,n\nred pen,5\nink,12\n"
    warns: rows_skipped
  - name: gaps that are not lined up
    file: "id  name  n\n1  Ada Lind  5\n1000  Bo  6\n"
    gives: "id,name,n\n1,Ada Lind,5\n1000,Bo,6\n"
  - name: gaps that show no columns
    file: "id  name  town\n1  Ada Lindqvist-Berg  Oslo\n1000000  Lund\n"
    fails: {code: bad_file, line: 1, detail: delimiter=spaces}
  - name: the table of R
    file: "\"site\" \"depth\"\n\"1\" \"north wall\" 4\n\"2\" \"south\" NA\n\"3\" \"east\" 2\n"
    gives: "column_1,site,depth\n1,north wall,4\n2,south,\n3,east,2\n"
  - {name: single spaces, file: "site n depth\nnorth 4 6.8\nsouth 5 7.1\n", gives: "site,n,depth\nnorth,4,6.8\nsouth,5,7.1\n"}
  - {name: a caret, file: "id^name\n1^Ada\n", gives: "id,name\n1,Ada\n", warns: ""}
  - {name: a colon, file: "user:uid\nada:501\nbo:502\n", gives: "user,uid\nada,501\nbo,502\n"}
  - name: spaces after commas under a title
    file: "Monthly sales report\nname, town, age\nAda, Oslo, 30\nBo, Lund, 41\n"
    gives: "name,town,age\nAda,Oslo,30\nBo,Lund,41\n"

  # Borders
  - name: the table of psql
    file: " id | note\n----+-------\n  1 | a|b\n  2 | \"c\"\n  3 | \n"
    gives: "id,note\n1,a|b\n2,\"\"\"c\"\"\"\n3,\n"
  - name: a cell that psql continues
    file: " id | note\n----+------\n  1 | one +\n    | two\n"
    fails: {code: bad_file, line: 3}
  - name: the table of MySQL
    file: "+----+------+\n| id | name |\n+----+------+\n|  1 | a, b |\n+----+------+\n"
    gives: "id,name\n1,\"a, b\"\n"
    warns: ""
  - {name: the table of Markdown, file: "| id | name |\n|--:|:--|\n| 1 | a \\| b |\n|2|c|\n", gives: "id,name\n1,a | b\n2,c\n"}
  - {name: a code fence, file: "```csv\nid,name\n1,Ada\n```\n", gives: "id,name\n1,Ada\n", warns: ""}

  # One column
  - {name: addresses are one column, file: &streets "street and number\nAm Markt 12\nRue Haute 5\n", gives: *streets}
  - {name: so are towns with districts, file: &towns "home town\nParis 15\nLyon 3\n", gives: *towns}
  - {name: and telephone numbers, file: &phones "mobile number\n0170 1234\n0171 5678\n", gives: *phones}
  - {name: and the times of a log, file: &times "log time\nJan  5 10:00:00\nJan  6 11:00:00\n", gives: *times}
  - {name: and sentences, file: &sentences "what was said\nIt is.  Go on\nNo so.  Stop it\n", gives: *sentences}
  - {name: and padded names, file: &padded "name\nAda   Lind\nBo    Ek\n", gives: *padded}
  - {name: and names with commas, file: "name\nLind, Ada\nEk, Bo\n", gives: "name\n\"Lind, Ada\"\n\"Ek, Bo\"\n"}

  # No-break and zero-width spaces
  - {name: special spaces are trimmed, file: "\u200Bsku,n\u2060\nA\u00A0,1\n\uFEFFB\u202F,\u20072\n", gives: "sku,n\nA,1\nB,2\n", types: text integer}
  - {name: also between semicolons, file: "sku;n\nA\u00A0;1\n\u200B;2\n", gives: "sku,n\nA,1\n,2\n"}
  - {name: also around quotes, file: "sku,n\n\uFEFF\"A, B\"\u00A0,1\nC\u200B,2\n\u00A0\n", gives: "sku,n\n\"A, B\",1\nC,2\n"}
  - {name: but not inside them, file: &kept "sku,n\n\"A\u00A0\",1\n", gives: *kept}
  - {name: nor with trim=false, query: trim=false, file: "sku,n\nA\u00A0,1\n", gives: *kept}
  - {name: joiners stay, file: &joiners "word,n\na\u200C,1\n\u200Db\u00A0c,2\n", gives: *joiners}

  # Backslashes
  - {name: a dump has escapes, file: "1\tone\\ntwo\n2\tC:\\\\tmp\n3\t\\N\n", gives: "column_1,column_2\n1,\"one\ntwo\"\n2,C:\\tmp\n3,\n"}
  - {name: so have rows that are even only with them, file: "id,note\n1,a\\,b\n2,c\\\nd\n3,e\n", gives: "id,note\n1,\"a,b\"\n2,\"c\nd\"\n3,e\n"}
  - {name: between tabs they may be either, file: "id\tnote\n1\tone\\ntwo\n", fails: {code: bad_file, line: 2, detail: escape=none}}
  - {name: and beside the null of a database, file: "id,note\n1,\\N\n2,one\\ntwo\n", fails: {code: bad_file, line: 3}}
  - {name: between commas they are text, file: &texts "id,note\n1,one\\ntwo\n", gives: *texts, warns: ""}
  - name: paths, accounts, patterns and JSON are text
    file: "id\tx\n1\tsrc\\test\\run.py\n2\tCORP\\tom\n3\t^\\t+\n4\t[\"a\\nb\"]\n"
    gives: "id,x\n1,src\\test\\run.py\n2,CORP\\tom\n3,^\\t+\n4,\"[\"\"a\\nb\"\"]\"\n"
    warns: ""
  - {name: a share is a path, file: "id\tx\n1\t\\\\nas\\reports\n", gives: "id,x\n1,\\\\nas\\reports\n", warns: ""}
