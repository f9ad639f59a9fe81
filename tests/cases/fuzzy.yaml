tables:
  typed: "n,name\n1,I.B.M.\n2,Газпромнефт\n3,北京大学附属医院\n4,서울대학병원\n5,شركة النيل للتجاره\n6,भारतीय स्टेट बैक\n7,ΕΘΝΙΚΗ ΤΡΑΠΕΖΑ\n8,---\n"
  known: "id,name\n1,IBM\n2,Газпромнефть\n3,北京大学附属第一医院\n4,서울대학교병원\n5,شركة النيل للتجارة\n6,भारतीय स्टेट बैंक\n7,Εθνική Τράπεζα\n8,---\n"
  people: "first,last\nIngrid,Solberg\n,Okafor\n"
  register: "id,full\n1,SOLBERG Ingrid\n2,Okafor\n3,Ingrid Hansen\n"
  visits: "place\nPier 12 Seafood\nHarbour Clinic\nJuniper Lab\nCamber Yard Oslo\n"
  places: "place,id\nPier 14 Seafood,1\nPier 12 Seafoods Inc,2\nHarbour Clinic North,3\nHarbour Clinic South,4\nJuniper Labs,5\nBorealis Camber Works,6\n"
  nobody: "place,id\n"
jobs:
  - name: every script, and no match for a key without letters or digits
    job: {from: typed, joins: [{dataset: known, type: left, fuzzy: {on: name}}], select: [n, id]}
    gives: "n,id\n1,1\n2,2\n3,3\n4,4\n5,5\n6,6\n7,7\n8,\n"
  - name: several keys are one text, and both sides' columns stay
    job: {from: people, joins: [{dataset: register, fuzzy: {on: [{left: first, right: full}, {left: last, right: {expr: "''"}}]}}]}
    gives: "first,last,id,full\nIngrid,Solberg,1,SOLBERG Ingrid\n,Okafor,2,Okafor\n"
  - name: the score stands first among the new columns
    job: {from: typed, where: n = 7, joins: [{dataset: known, fuzzy: {on: name, score: s}, rule: r, indicator: i}]}
    gives: "n,name,id,name_known,s,r,i\n7,ΕΘΝΙΚΗ ΤΡΑΠΕΖΑ,7,Εθνική Τράπεζα,1.0,1,both\n"
    types: integer text integer text float integer text
  - name: the report shows the weakest match, the toss-up and the near miss
    job: {from: visits, joins: [{dataset: places, type: semi, fuzzy: {on: place, margin: 0.05}}], report: true}
    gives: "place\nPier 12 Seafood\nJuniper Lab\n"
    report:
      fuzzy:
        ambiguous_rows: 1
        weakest: [{right: [Pier 12 Seafoods Inc]}, {right: [Juniper Labs]}]
        ambiguous: [{left: [Harbour Clinic], right: [Harbour Clinic North]}]
        near_misses: [{left: [Camber Yard Oslo], right: [Borealis Camber Works]}]
  - name: a later filter does not change which key is best
    job: {from: visits, joins: [{dataset: places, fuzzy: {on: place}}], where: id = 3}
    gives: "place,place_places,id\n"
  - name: an exact join's report names the close keys alone
    job: {from: visits, joins: [{dataset: places, on: place}], report: true}
    report: {nearest: [{right: [Pier 12 Seafoods Inc]}, {right: [Harbour Clinic North]}, {left: [Juniper Lab], right: [Juniper Labs]}]}
  - name: no right rows
    job: {from: visits, joins: [{dataset: nobody, fuzzy: {on: place}, multiple: pair}], select: [id]}
    gives: "id\n"
    warns: ""
  - name: no match warns
    job: {from: visits, joins: [{dataset: known, fuzzy: {on: [{left: place, right: name}]}}]}
    warns: no_matches
  - name: min_match counts fuzzy matches
    job: {from: visits, joins: [{dataset: places, fuzzy: {on: place}, min_match: {left: 0.9}}]}
    fails: {code: expectation_failed}
  - name: a threshold in percent
    job: {from: visits, joins: [{dataset: places, fuzzy: {on: place, threshold: 80}}]}
    fails: {code: invalid_job, pointer: /joins/0/fuzzy/threshold}
  - name: top at its limit
    job: {from: visits, where: "visits.place < 'I'", joins: [{dataset: places, fuzzy: {on: place, top: 100}}], select: [id]}
    gives: "id\n3\n4\n"
  - name: and past it
    job: {from: visits, joins: [{dataset: places, on: place, otherwise: [{fuzzy: {on: place, top: 101}}]}]}
    fails: {code: invalid_job, pointer: /joins/0/otherwise/0/fuzzy/top}
  - name: an unknown key
    job: {from: visits, joins: [{dataset: places, fuzzy: {on: plaice}}]}
    fails: {code: unknown_column, pointer: /joins/0/fuzzy/on/0}
  - name: a cross join
    job: {from: visits, joins: [{dataset: places, type: cross, fuzzy: {on: place}}]}
    fails: {code: invalid_job, pointer: /joins/0/type}
