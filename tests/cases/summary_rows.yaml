uploads:
  - name: subtotals and a grand total
    file: "region,shop,sold\nNorth,A,5\nNorth,B,7\nNorth Total,,12\nSouth,C,11\nSouth Total,,11\nGrand Total,,23\n"
    gives: "region,shop,sold\nNorth,A,5\nNorth,B,7\nSouth,C,11\n"
    warns: rows_skipped
  - name: a label in a later column, in local numbers
    file: "Jahr;Laden;Umsatz;Preis\n2026;A;1.200,50;2,00\n2026;B;300,25;4,00\n2026;C;1,00;3,00\n2026;Summe;1.501,75;3,00\n"
    gives: "Jahr,Laden,Umsatz,Preis\n2026,A,1200.50,2.00\n2026,B,300.25,4.00\n2026,C,1.00,3.00\n"
  - {name: a total of amounts, file: "shop,sold\nA,$5.00\nB,$7.50\nTOTAL,$12.50\n", gives: "shop,sold\nA,$5.00\nB,$7.50\n"}
  - {name: a total without a label, file: "shop,sold\nA,5\nB,7\nC,9\n,21\n", gives: "shop,sold\nA,5\nB,7\nC,9\n"}
  - {name: a total above its rows, file: "shop,sold\nTotal,21\nA,5\nB,7\nC,9\n", gives: "shop,sold\nA,5\nB,7\nC,9\n"}
  - {name: an average, file: "shop,sold\nA,5\nB,8\nTotal,13\nAverage,6.5\n", gives: "shop,sold\nA,5\nB,8\n", types: text integer}
  - {name: a last row without a name, file: &nameless "shop,sold\nA,5\nB,7\n,20\n", gives: *nameless, warns: ""}
  - {name: a firm in the third rank, file: &ranks "firm,rank,sold\nShell,1,50\nEni,2,70\nTotal,3,20\n", gives: *ranks, warns: ""}
  - {name: firms whose names start so, file: &firms "firm,sold\nTotal Wine,5\nSum Insurance,7\nBP,11\n", gives: *firms, warns: ""}
  - {name: a row of units, file: "probe,mass,heat\n,kg,[°C]\nA,1.5,20\nB,2,21\n", gives: "probe,mass,heat\nA,1.5,20\nB,2,21\n", types: text decimal integer}
  - {name: a rule and a count, file: "id,name\n--,----\n1,Ada\n2,Bo\n\n(2 rows affected)\n", gives: "id,name\n1,Ada\n2,Bo\n", warns: rows_skipped}
  - {name: a note below the table, file: "id,name\n1,Ada\n2,Bo\n\nExported on Monday", gives: "id,name\n1,Ada\n2,Bo\n"}
  - {name: a last name without an age, file: "name,age\nAda King,36\nBo Lind\n", gives: "name,age\nAda King,36\nBo Lind,\n", warns: short_rows}
  - {name: a cut row, file: &cut "id,name,sum\n1,Ada,5\n2,B", fails: {code: bad_row, line: 3}}
  - {name: is skipped on request, query: on_bad_row=skip, file: *cut, gives: "id,name,sum\n1,Ada,5\n", warns: rows_rejected}
  - {name: a file that leaves out empty cells is not cut, file: "id,name,sum\n1,Ada\n2,Bo,5\n3,Cy", warns: short_rows}
  - {name: a total is no expected row, query: expect_rows=2, file: "id,sold\n1,5\n2,7\nTotal,12\n", types: integer integer}
  - {name: a grade called Average, file: &grades "name,grade,points\nAnn,Good,4\nBob,Poor,2\nCy,Average,3\n", gives: *grades, warns: ""}
  - name: a payee whose amount is the sum by chance
    file: &payees "day,payee,amount\n2026-01-02,Shell,20.00\n2026-01-03,Aral,30.00\n2026-01-09,Total,50.00\n"
    gives: *payees
  - {name: also among the rows, file: &midst "payee,amount\nShell,20\nAral,30\nTotal,50\nEsso,35\n", gives: *midst}
  - {name: the margins of pandas, file: "r,a,All\nN,1,3\nS,4,12\nAll,5,15\n", gives: "r,a,All\nN,1,3\nS,4,12\n"}
  - {name: a total of hours, file: "name,hours\nA,17:30\nB,18:15\nИтого,35:45\n", gives: "name,hours\nA,17:30\nB,18:15\n", warns: rows_skipped}
  - {name: a count below a total, file: "day,n\n2026-01-01,5\n2026-01-02,6\nTotal,11\nCount,2\n", types: date integer}
  - name: subtotals that nothing marks
    file: "name,sold\nNorth,30\na,10\nb,20\nSouth,7\nc,3\nd,4\nGrand Total,37\n"
    fails: {code: bad_file, line: 8, detail: summary_rows=keep}
  - {name: a rollup, file: "r,p,n\nN,a,1\nN,b,2\nN,,3\nS,a,4\nS,b,8\nS,,12\n,,15\n", fails: {code: bad_file}}
  - {name: row numbers that add up to twice the next, file: &counted "k,v,n\n1,5,0\n2,3,1\n3,9,2\n4,4,3\n5,8,4\n,6,5\n", gives: *counted}
  - {name: rows that speak of rows, file: &rows "id,text\n0,row number 0\n1,row 1\n2,2 rows\n", gives: *rows, warns: ""}
  - {name: a count in two cells, file: "name,n\nAda,5\nBo,7\nNumber of records:,2\n", gives: "name,n\nAda,5\nBo,7\n"}
