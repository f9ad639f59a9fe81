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
