openapi: 3.1.0
info:
  title: joind
  description: 'Joins as an HTTP service: upload tables, submit a join, poll it and download the result.'
  license:
    name: Apache-2.0
    identifier: Apache-2.0
  version: 0.1.0
paths:
  /healthz:
    get:
      tags:
      - monitoring
      summary: Whether the process is alive
      operationId: get_health
      responses:
        '200':
          description: Alive
          content:
            text/plain:
              schema:
                type: string
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /metrics:
    get:
      tags:
      - monitoring
      summary: Metrics for Prometheus
      operationId: get_metrics
      responses:
        '200':
          description: The metrics
          content:
            text/plain:
              schema:
                type: string
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /readyz:
    get:
      tags:
      - monitoring
      summary: Whether the server takes work
      operationId: get_readiness
      responses:
        '200':
          description: Ready
          content:
            text/plain:
              schema:
                type: string
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/connections:
    get:
      tags:
      - connections
      summary: List the places that jobs may read and write
      operationId: list_connections
      responses:
        '200':
          description: All of them
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/List_Connection'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/datasets:
    get:
      tags:
      - datasets
      summary: List datasets, newest first
      operationId: list_datasets
      parameters:
      - name: limit
        in: query
        description: The size of the page.
        required: false
        schema:
          type: integer
          maximum: 10000
          minimum: 1
      - name: cursor
        in: query
        description: The next of an earlier answer.
        required: false
        schema:
          type: string
          pattern: ^[0-9]{1,18}$
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/List_Dataset'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - datasets
      summary: Upload a file as a new dataset
      operationId: create_dataset
      parameters:
      - name: name
        in: query
        required: false
        schema:
          type: string
      - name: name_from
        in: query
        description: A file's name, of which a free name is made.
        required: false
        schema:
          type: string
      - name: ttl
        in: query
        description: Makes the dataset expire after this time, such as 7d.
        required: false
        schema:
          type: string
          minLength: 1
      - name: upload
        in: query
        description: The id of a finished resumable upload, in the place of a body.
        required: false
        schema:
          type: string
          minLength: 1
      - name: format
        in: query
        description: 'csv, json, parquet, avro, arrow, xlsx, xls or ods. Default: from the content.'
        required: false
        schema:
          type: string
          enum:
          - csv
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - xls
          - ods
      - name: delimiter
        in: query
        description: 'Any text, or tab, semicolon, spaces for any run of them, or aligned for columns that are lined up. Default: detected.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: escape
        in: query
        description: '\ where a backslash escapes the quote, the delimiter and itself, or none. Default: detected.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: comment
        in: query
        description: Lines that start with this text are passed over.
        required: false
        schema:
          type: string
          minLength: 1
      - name: empty
        in: query
        description: null, or text to read a quoted empty cell as empty text.
        required: false
        schema:
          type: string
          enum:
          - 'null'
          - text
      - name: records
        in: query
        description: A JSON pointer to the list of rows, such as /data, or empty for a lone object that is one row.
        required: false
        schema:
          type: string
          minLength: 1
      - name: new_columns
        in: query
        description: fail, or allow to let an append or a part have other columns than the rows before it.
        required: false
        schema:
          type: string
          enum:
          - fail
          - allow
      - name: header
        in: query
        description: 'true or false. Default: detected.'
        required: false
        schema:
          type: boolean
      - name: columns
        in: query
        description: Names, separated by commas. Implies header=false.
        required: false
        schema:
          type: string
          minLength: 1
      - name: skip_rows
        in: query
        description: 'Lines above the table. Default: detected.'
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: skip_footer
        in: query
        description: Lines below the table.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: summary_rows
        in: query
        description: skip, or keep to read totals, repeated headers and the like as rows.
        required: false
        schema:
          type: string
          minLength: 1
      - name: trim
        in: query
        description: false keeps the spaces around unquoted cells.
        required: false
        schema:
          type: boolean
      - name: 'null'
        in: query
        description: One more spelling of null. May repeat.
        required: false
        schema:
          type: string
      - name: infer
        in: query
        description: false makes every column without a type text.
        required: false
        schema:
          type: boolean
      - name: decimal
        in: query
        description: The decimal mark, . or ,. decimal.COLUMN sets one column.
        required: false
        schema:
          type: string
          minLength: 1
      - name: date_format
        in: query
        description: Such as %d/%m/%Y. date_format.COLUMN sets one column.
        required: false
        schema:
          type: string
          minLength: 1
      - name: encoding
        in: query
        description: 'A WHATWG label, such as windows-1252. Default: UTF-8, or the byte-order mark''s.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: on_bad_row
        in: query
        description: fail, or skip to keep bad rows under /rejects.
        required: false
        schema:
          type: string
          enum:
          - fail
          - skip
      - name: sheet
        in: query
        description: 'The name of a workbook''s sheet. Default: the first with data.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: expect_rows
        in: query
        description: The count of rows. A file with any other count is refused.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: quote_char
        in: query
        description: 'One character, or none. Default: ". Also spelled quote.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: column_type
        in: query
        description: A column's type, such as zip:text. Also spelled type.zip=text.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: column_decimal
        in: query
        description: A column's decimal mark, such as price:,.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: column_date_format
        in: query
        description: A column's date_format, such as day:%d/%m/%Y.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: If-Match
        in: header
        description: The write happens only if the dataset or view has this etag.
        required: false
        schema:
          type: string
      - name: If-None-Match
        in: header
        description: With *, the write happens only if there is no such dataset or view.
        required: false
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: For 7 days, the same key and request give the first answer again.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
      requestBody:
        content:
          application/octet-stream:
            schema:
              oneOf:
              - $ref: '#/components/schemas/FileBytes'
              - type: 'null'
      responses:
        '201':
          description: The dataset
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/datasets/{ref}:
    get:
      tags:
      - datasets
      summary: Get a dataset by its id or name
      operationId: get_dataset
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The dataset
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    put:
      tags:
      - datasets
      summary: Upload a file under a name, in the place of any dataset that has it
      operationId: put_dataset
      parameters:
      - name: ref
        in: path
        description: The name
        required: true
        schema:
          type: string
        example: users
      - name: ttl
        in: query
        description: Makes the dataset expire after this time, such as 7d.
        required: false
        schema:
          type: string
          minLength: 1
      - name: upload
        in: query
        description: The id of a finished resumable upload, in the place of a body.
        required: false
        schema:
          type: string
          minLength: 1
      - name: format
        in: query
        description: 'csv, json, parquet, avro, arrow, xlsx, xls or ods. Default: from the content.'
        required: false
        schema:
          type: string
          enum:
          - csv
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - xls
          - ods
      - name: delimiter
        in: query
        description: 'Any text, or tab, semicolon, spaces for any run of them, or aligned for columns that are lined up. Default: detected.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: escape
        in: query
        description: '\ where a backslash escapes the quote, the delimiter and itself, or none. Default: detected.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: comment
        in: query
        description: Lines that start with this text are passed over.
        required: false
        schema:
          type: string
          minLength: 1
      - name: empty
        in: query
        description: null, or text to read a quoted empty cell as empty text.
        required: false
        schema:
          type: string
          enum:
          - 'null'
          - text
      - name: records
        in: query
        description: A JSON pointer to the list of rows, such as /data, or empty for a lone object that is one row.
        required: false
        schema:
          type: string
          minLength: 1
      - name: new_columns
        in: query
        description: fail, or allow to let an append or a part have other columns than the rows before it.
        required: false
        schema:
          type: string
          enum:
          - fail
          - allow
      - name: header
        in: query
        description: 'true or false. Default: detected.'
        required: false
        schema:
          type: boolean
      - name: columns
        in: query
        description: Names, separated by commas. Implies header=false.
        required: false
        schema:
          type: string
          minLength: 1
      - name: skip_rows
        in: query
        description: 'Lines above the table. Default: detected.'
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: skip_footer
        in: query
        description: Lines below the table.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: summary_rows
        in: query
        description: skip, or keep to read totals, repeated headers and the like as rows.
        required: false
        schema:
          type: string
          minLength: 1
      - name: trim
        in: query
        description: false keeps the spaces around unquoted cells.
        required: false
        schema:
          type: boolean
      - name: 'null'
        in: query
        description: One more spelling of null. May repeat.
        required: false
        schema:
          type: string
      - name: infer
        in: query
        description: false makes every column without a type text.
        required: false
        schema:
          type: boolean
      - name: decimal
        in: query
        description: The decimal mark, . or ,. decimal.COLUMN sets one column.
        required: false
        schema:
          type: string
          minLength: 1
      - name: date_format
        in: query
        description: Such as %d/%m/%Y. date_format.COLUMN sets one column.
        required: false
        schema:
          type: string
          minLength: 1
      - name: encoding
        in: query
        description: 'A WHATWG label, such as windows-1252. Default: UTF-8, or the byte-order mark''s.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: on_bad_row
        in: query
        description: fail, or skip to keep bad rows under /rejects.
        required: false
        schema:
          type: string
          enum:
          - fail
          - skip
      - name: sheet
        in: query
        description: 'The name of a workbook''s sheet. Default: the first with data.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: expect_rows
        in: query
        description: The count of rows. A file with any other count is refused.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: quote_char
        in: query
        description: 'One character, or none. Default: ". Also spelled quote.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: column_type
        in: query
        description: A column's type, such as zip:text. Also spelled type.zip=text.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: column_decimal
        in: query
        description: A column's decimal mark, such as price:,.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: column_date_format
        in: query
        description: A column's date_format, such as day:%d/%m/%Y.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: If-Match
        in: header
        description: The write happens only if the dataset or view has this etag.
        required: false
        schema:
          type: string
      - name: If-None-Match
        in: header
        description: With *, the write happens only if there is no such dataset or view.
        required: false
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: For 7 days, the same key and request give the first answer again.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
      requestBody:
        content:
          application/octet-stream:
            schema:
              oneOf:
              - $ref: '#/components/schemas/FileBytes'
              - type: 'null'
      responses:
        '200':
          description: Replaced, with a new id
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        '201':
          description: New
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - datasets
      summary: Delete a dataset
      operationId: delete_dataset
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
      - name: If-Match
        in: header
        description: The write happens only if the dataset or view has this etag.
        required: false
        schema:
          type: string
      - name: If-None-Match
        in: header
        description: With *, the write happens only if there is no such dataset or view.
        required: false
        schema:
          type: string
      responses:
        '204':
          description: Deleted
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    patch:
      tags:
      - datasets
      summary: Rename a dataset, change when it expires, or settle a doubt
      operationId: change_dataset
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
      - name: If-Match
        in: header
        description: The write happens only if the dataset or view has this etag.
        required: false
        schema:
          type: string
      - name: If-None-Match
        in: header
        description: With *, the write happens only if there is no such dataset or view.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/DatasetChanges'
        required: true
      responses:
        '200':
          description: The dataset
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/datasets/{ref}/content:
    get:
      tags:
      - datasets
      summary: Download a dataset in any format
      operationId: get_dataset_content
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
      - name: format
        in: query
        description: csv, tsv, jsonl, json, parquet, avro, arrow or xlsx.
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - jsonl
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - none
      - name: header
        in: query
        description: true or false.
        required: false
        schema:
          type: boolean
      - name: delimiter
        in: query
        description: Any text, or tab or semicolon.
        required: false
        schema:
          type: string
          minLength: 1
      - name: 'null'
        in: query
        description: The text for null.
        required: false
        schema:
          type: string
      - name: quoting
        in: query
        description: needed or all.
        required: false
        schema:
          type: string
          enum:
          - needed
          - all
      - name: ragged
        in: query
        description: true leaves out the null cells at the end of a row.
        required: false
        schema:
          type: boolean
      - name: escape_formulas
        in: query
        description: true puts ' before text that a spreadsheet would run.
        required: false
        schema:
          type: boolean
      - name: compression
        in: query
        description: gzip or zstd for text; the format's own codecs for Parquet, Avro and Arrow.
        required: false
        schema:
          type: string
          enum:
          - none
          - gzip
          - zstd
          - snappy
          - lz4
          - brotli
          - deflate
          - bzip2
          - xz
      - name: avro_schema
        in: query
        description: An Avro record schema, as JSON.
        required: false
        schema:
          type: string
          minLength: 1
      - name: partition_by
        in: query
        description: Column names, separated by commas.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The file
          content:
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/FileBytes'
            application/json:
              schema:
                $ref: '#/components/schemas/JsonRows'
            '*/*':
              schema:
                $ref: '#/components/schemas/FileBytes'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/datasets/{ref}/deletions:
    post:
      tags:
      - datasets
      summary: Delete the rows that have a file's keys
      operationId: delete_rows
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
      - name: by
        in: query
        description: The key's columns, separated by commas.
        required: true
        schema:
          type: string
        example: id
      - name: ttl
        in: query
        description: Makes the dataset expire after this time, such as 7d.
        required: false
        schema:
          type: string
          minLength: 1
      - name: upload
        in: query
        description: The id of a finished resumable upload, in the place of a body.
        required: false
        schema:
          type: string
          minLength: 1
      - name: format
        in: query
        description: 'csv, json, parquet, avro, arrow, xlsx, xls or ods. Default: from the content.'
        required: false
        schema:
          type: string
          enum:
          - csv
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - xls
          - ods
      - name: delimiter
        in: query
        description: 'Any text, or tab, semicolon, spaces for any run of them, or aligned for columns that are lined up. Default: detected.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: escape
        in: query
        description: '\ where a backslash escapes the quote, the delimiter and itself, or none. Default: detected.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: comment
        in: query
        description: Lines that start with this text are passed over.
        required: false
        schema:
          type: string
          minLength: 1
      - name: empty
        in: query
        description: null, or text to read a quoted empty cell as empty text.
        required: false
        schema:
          type: string
          enum:
          - 'null'
          - text
      - name: records
        in: query
        description: A JSON pointer to the list of rows, such as /data, or empty for a lone object that is one row.
        required: false
        schema:
          type: string
          minLength: 1
      - name: new_columns
        in: query
        description: fail, or allow to let an append or a part have other columns than the rows before it.
        required: false
        schema:
          type: string
          enum:
          - fail
          - allow
      - name: header
        in: query
        description: 'true or false. Default: detected.'
        required: false
        schema:
          type: boolean
      - name: columns
        in: query
        description: Names, separated by commas. Implies header=false.
        required: false
        schema:
          type: string
          minLength: 1
      - name: skip_rows
        in: query
        description: 'Lines above the table. Default: detected.'
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: skip_footer
        in: query
        description: Lines below the table.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: summary_rows
        in: query
        description: skip, or keep to read totals, repeated headers and the like as rows.
        required: false
        schema:
          type: string
          minLength: 1
      - name: trim
        in: query
        description: false keeps the spaces around unquoted cells.
        required: false
        schema:
          type: boolean
      - name: 'null'
        in: query
        description: One more spelling of null. May repeat.
        required: false
        schema:
          type: string
      - name: infer
        in: query
        description: false makes every column without a type text.
        required: false
        schema:
          type: boolean
      - name: decimal
        in: query
        description: The decimal mark, . or ,. decimal.COLUMN sets one column.
        required: false
        schema:
          type: string
          minLength: 1
      - name: date_format
        in: query
        description: Such as %d/%m/%Y. date_format.COLUMN sets one column.
        required: false
        schema:
          type: string
          minLength: 1
      - name: encoding
        in: query
        description: 'A WHATWG label, such as windows-1252. Default: UTF-8, or the byte-order mark''s.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: on_bad_row
        in: query
        description: fail, or skip to keep bad rows under /rejects.
        required: false
        schema:
          type: string
          enum:
          - fail
          - skip
      - name: sheet
        in: query
        description: 'The name of a workbook''s sheet. Default: the first with data.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: expect_rows
        in: query
        description: The count of rows. A file with any other count is refused.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: quote_char
        in: query
        description: 'One character, or none. Default: ". Also spelled quote.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: column_type
        in: query
        description: A column's type, such as zip:text. Also spelled type.zip=text.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: column_decimal
        in: query
        description: A column's decimal mark, such as price:,.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: column_date_format
        in: query
        description: A column's date_format, such as day:%d/%m/%Y.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: If-Match
        in: header
        description: The write happens only if the dataset or view has this etag.
        required: false
        schema:
          type: string
      - name: If-None-Match
        in: header
        description: With *, the write happens only if there is no such dataset or view.
        required: false
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: For 7 days, the same key and request give the first answer again.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
      requestBody:
        content:
          application/octet-stream:
            schema:
              oneOf:
              - $ref: '#/components/schemas/FileBytes'
              - type: 'null'
      responses:
        '200':
          description: The dataset
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/datasets/{ref}/keys:
    get:
      tags:
      - datasets
      summary: Rank the likely keys of two datasets by their values
      operationId: list_likely_keys
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
      - name: with
        in: query
        description: The right dataset
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The best first
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LikelyKeys'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/datasets/{ref}/links:
    post:
      tags:
      - datasets
      summary: Make a signed address from which a browser can download a dataset
      operationId: create_dataset_link
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
      - name: ttl
        in: query
        description: 'How long the link works, up to 7d. Default: 1h.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: format
        in: query
        description: csv, tsv, jsonl, json, parquet, avro, arrow or xlsx.
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - jsonl
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - none
      - name: header
        in: query
        description: true or false.
        required: false
        schema:
          type: boolean
      - name: delimiter
        in: query
        description: Any text, or tab or semicolon.
        required: false
        schema:
          type: string
          minLength: 1
      - name: 'null'
        in: query
        description: The text for null.
        required: false
        schema:
          type: string
      - name: quoting
        in: query
        description: needed or all.
        required: false
        schema:
          type: string
          enum:
          - needed
          - all
      - name: ragged
        in: query
        description: true leaves out the null cells at the end of a row.
        required: false
        schema:
          type: boolean
      - name: escape_formulas
        in: query
        description: true puts ' before text that a spreadsheet would run.
        required: false
        schema:
          type: boolean
      - name: compression
        in: query
        description: gzip or zstd for text; the format's own codecs for Parquet, Avro and Arrow.
        required: false
        schema:
          type: string
          enum:
          - none
          - gzip
          - zstd
          - snappy
          - lz4
          - brotli
          - deflate
          - bzip2
          - xz
      - name: avro_schema
        in: query
        description: An Avro record schema, as JSON.
        required: false
        schema:
          type: string
          minLength: 1
      - name: partition_by
        in: query
        description: Column names, separated by commas.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The link
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Link'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/datasets/{ref}/rejects:
    get:
      tags:
      - datasets
      summary: List the rows that `on_bad_row=skip` left out
      operationId: list_rejects
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: The size of the page.
        required: false
        schema:
          type: integer
          maximum: 10000
          minimum: 1
      - name: cursor
        in: query
        description: The next of an earlier answer.
        required: false
        schema:
          type: string
          pattern: ^[0-9]{1,18}$
      responses:
        '200':
          description: A page, in the order of the file
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/List_Reject'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/datasets/{ref}/rows:
    get:
      tags:
      - datasets
      summary: Page through a dataset's rows
      operationId: get_dataset_rows
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
      - name: offset
        in: query
        description: From 0.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: limit
        in: query
        description: 'Default: 100.'
        required: false
        schema:
          type: integer
          maximum: 10000
          minimum: 0
      - name: numbers
        in: query
        description: string makes every number a string, which keeps its digits in JavaScript.
        required: false
        schema:
          type: string
          enum:
          - number
          - string
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RowPage'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - datasets
      summary: Append a file with the same columns, in any order, or write its rows by key
      operationId: append_rows
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
      - name: by
        in: query
        description: The key's columns, separated by commas. The file's rows then replace those that have their keys.
        required: false
        schema:
          type: string
      - name: ttl
        in: query
        description: Makes the dataset expire after this time, such as 7d.
        required: false
        schema:
          type: string
          minLength: 1
      - name: upload
        in: query
        description: The id of a finished resumable upload, in the place of a body.
        required: false
        schema:
          type: string
          minLength: 1
      - name: format
        in: query
        description: 'csv, json, parquet, avro, arrow, xlsx, xls or ods. Default: from the content.'
        required: false
        schema:
          type: string
          enum:
          - csv
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - xls
          - ods
      - name: delimiter
        in: query
        description: 'Any text, or tab, semicolon, spaces for any run of them, or aligned for columns that are lined up. Default: detected.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: escape
        in: query
        description: '\ where a backslash escapes the quote, the delimiter and itself, or none. Default: detected.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: comment
        in: query
        description: Lines that start with this text are passed over.
        required: false
        schema:
          type: string
          minLength: 1
      - name: empty
        in: query
        description: null, or text to read a quoted empty cell as empty text.
        required: false
        schema:
          type: string
          enum:
          - 'null'
          - text
      - name: records
        in: query
        description: A JSON pointer to the list of rows, such as /data, or empty for a lone object that is one row.
        required: false
        schema:
          type: string
          minLength: 1
      - name: new_columns
        in: query
        description: fail, or allow to let an append or a part have other columns than the rows before it.
        required: false
        schema:
          type: string
          enum:
          - fail
          - allow
      - name: header
        in: query
        description: 'true or false. Default: detected.'
        required: false
        schema:
          type: boolean
      - name: columns
        in: query
        description: Names, separated by commas. Implies header=false.
        required: false
        schema:
          type: string
          minLength: 1
      - name: skip_rows
        in: query
        description: 'Lines above the table. Default: detected.'
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: skip_footer
        in: query
        description: Lines below the table.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: summary_rows
        in: query
        description: skip, or keep to read totals, repeated headers and the like as rows.
        required: false
        schema:
          type: string
          minLength: 1
      - name: trim
        in: query
        description: false keeps the spaces around unquoted cells.
        required: false
        schema:
          type: boolean
      - name: 'null'
        in: query
        description: One more spelling of null. May repeat.
        required: false
        schema:
          type: string
      - name: infer
        in: query
        description: false makes every column without a type text.
        required: false
        schema:
          type: boolean
      - name: decimal
        in: query
        description: The decimal mark, . or ,. decimal.COLUMN sets one column.
        required: false
        schema:
          type: string
          minLength: 1
      - name: date_format
        in: query
        description: Such as %d/%m/%Y. date_format.COLUMN sets one column.
        required: false
        schema:
          type: string
          minLength: 1
      - name: encoding
        in: query
        description: 'A WHATWG label, such as windows-1252. Default: UTF-8, or the byte-order mark''s.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: on_bad_row
        in: query
        description: fail, or skip to keep bad rows under /rejects.
        required: false
        schema:
          type: string
          enum:
          - fail
          - skip
      - name: sheet
        in: query
        description: 'The name of a workbook''s sheet. Default: the first with data.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: expect_rows
        in: query
        description: The count of rows. A file with any other count is refused.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: quote_char
        in: query
        description: 'One character, or none. Default: ". Also spelled quote.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: column_type
        in: query
        description: A column's type, such as zip:text. Also spelled type.zip=text.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: column_decimal
        in: query
        description: A column's decimal mark, such as price:,.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: column_date_format
        in: query
        description: A column's date_format, such as day:%d/%m/%Y.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: If-Match
        in: header
        description: The write happens only if the dataset or view has this etag.
        required: false
        schema:
          type: string
      - name: If-None-Match
        in: header
        description: With *, the write happens only if there is no such dataset or view.
        required: false
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: For 7 days, the same key and request give the first answer again.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
      requestBody:
        content:
          application/octet-stream:
            schema:
              oneOf:
              - $ref: '#/components/schemas/FileBytes'
              - type: 'null'
      responses:
        '200':
          description: The dataset
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs:
    get:
      tags:
      - jobs
      summary: List jobs, newest first
      operationId: list_jobs
      parameters:
      - name: status
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/Status'
      - name: limit
        in: query
        description: The size of the page.
        required: false
        schema:
          type: integer
          maximum: 10000
          minimum: 1
      - name: cursor
        in: query
        description: The next of an earlier answer.
        required: false
        schema:
          type: string
          pattern: ^[0-9]{1,18}$
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/List_Job'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - jobs
      summary: Submit a job
      operationId: create_job
      parameters:
      - name: wait
        in: query
        description: Holds the answer until the job ends, for at most this many seconds, up to 60.
        required: false
        schema:
          type: number
          minimum: 0
      - name: Idempotency-Key
        in: header
        description: For 7 days, the same key and request give the first answer again.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/JobSpec'
        required: true
      responses:
        '202':
          description: The job
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{id}:
    get:
      tags:
      - jobs
      summary: Get a job
      operationId: get_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: wait
        in: query
        description: Holds the answer until the job ends, for at most this many seconds, up to 60.
        required: false
        schema:
          type: number
          minimum: 0
      responses:
        '200':
          description: The job
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - jobs
      summary: Cancel a job, and remove it and its result
      operationId: delete_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '204':
          description: Deleted
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{id}/cancel:
    post:
      tags:
      - jobs
      summary: Cancel a job, unless it has ended
      operationId: cancel_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The job
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{id}/content:
    get:
      tags:
      - results
      summary: Download a job's rows in any format
      description: A result of more than 100,000 rows needs `keep_inputs`.
      operationId: get_result_content
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: name
        in: query
        description: What the file is called, before its extension. It follows the rules for a dataset's name.
        required: false
        schema:
          type: string
          minLength: 1
      - name: format
        in: query
        description: csv, tsv, jsonl, json, parquet, avro, arrow or xlsx.
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - jsonl
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - none
      - name: header
        in: query
        description: true or false.
        required: false
        schema:
          type: boolean
      - name: delimiter
        in: query
        description: Any text, or tab or semicolon.
        required: false
        schema:
          type: string
          minLength: 1
      - name: 'null'
        in: query
        description: The text for null.
        required: false
        schema:
          type: string
      - name: quoting
        in: query
        description: needed or all.
        required: false
        schema:
          type: string
          enum:
          - needed
          - all
      - name: ragged
        in: query
        description: true leaves out the null cells at the end of a row.
        required: false
        schema:
          type: boolean
      - name: escape_formulas
        in: query
        description: true puts ' before text that a spreadsheet would run.
        required: false
        schema:
          type: boolean
      - name: compression
        in: query
        description: gzip or zstd for text; the format's own codecs for Parquet, Avro and Arrow.
        required: false
        schema:
          type: string
          enum:
          - none
          - gzip
          - zstd
          - snappy
          - lz4
          - brotli
          - deflate
          - bzip2
          - xz
      - name: avro_schema
        in: query
        description: An Avro record schema, as JSON.
        required: false
        schema:
          type: string
          minLength: 1
      - name: partition_by
        in: query
        description: Column names, separated by commas.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The file
          content:
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/FileBytes'
            application/json:
              schema:
                $ref: '#/components/schemas/JsonRows'
            '*/*':
              schema:
                $ref: '#/components/schemas/FileBytes'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{id}/files:
    get:
      tags:
      - results
      summary: List the files of a result
      operationId: list_result_files
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: The size of the page.
        required: false
        schema:
          type: integer
          maximum: 10000
          minimum: 1
      - name: cursor
        in: query
        description: The next of an earlier answer.
        required: false
        schema:
          type: string
          pattern: ^[0-9]{1,18}$
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/List_ResultFile'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{id}/files/{path}:
    get:
      tags:
      - results
      summary: Download one file of a result
      operationId: get_result_file
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: path
        in: path
        description: As the list gives it
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The file
          content:
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/FileBytes'
            application/json:
              schema:
                $ref: '#/components/schemas/JsonRows'
            '*/*':
              schema:
                $ref: '#/components/schemas/FileBytes'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{id}/links:
    post:
      tags:
      - results
      summary: Make a signed address from which a browser can download a result
      description: With `join` or `side` it leads to `/unmatched`, with an output option to `/content`, and else to `/result`.
      operationId: create_result_link
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: ttl
        in: query
        description: 'How long the link works, up to 7d. Default: 1h.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: join
        in: query
        description: 'The join''s position in the report, from 0. Default: 0.'
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: side
        in: query
        description: 'Default: left.'
        required: false
        schema:
          type: string
          enum:
          - left
          - right
      - name: name
        in: query
        description: What the file is called, before its extension. It follows the rules for a dataset's name.
        required: false
        schema:
          type: string
          minLength: 1
      - name: format
        in: query
        description: csv, tsv, jsonl, json, parquet, avro, arrow or xlsx.
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - jsonl
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - none
      - name: header
        in: query
        description: true or false.
        required: false
        schema:
          type: boolean
      - name: delimiter
        in: query
        description: Any text, or tab or semicolon.
        required: false
        schema:
          type: string
          minLength: 1
      - name: 'null'
        in: query
        description: The text for null.
        required: false
        schema:
          type: string
      - name: quoting
        in: query
        description: needed or all.
        required: false
        schema:
          type: string
          enum:
          - needed
          - all
      - name: ragged
        in: query
        description: true leaves out the null cells at the end of a row.
        required: false
        schema:
          type: boolean
      - name: escape_formulas
        in: query
        description: true puts ' before text that a spreadsheet would run.
        required: false
        schema:
          type: boolean
      - name: compression
        in: query
        description: gzip or zstd for text; the format's own codecs for Parquet, Avro and Arrow.
        required: false
        schema:
          type: string
          enum:
          - none
          - gzip
          - zstd
          - snappy
          - lz4
          - brotli
          - deflate
          - bzip2
          - xz
      - name: avro_schema
        in: query
        description: An Avro record schema, as JSON.
        required: false
        schema:
          type: string
          minLength: 1
      - name: partition_by
        in: query
        description: Column names, separated by commas.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The link
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Link'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{id}/report:
    get:
      tags:
      - results
      summary: Get a job's match report
      operationId: get_report
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: wait
        in: query
        description: Holds the answer until the job ends, for at most this many seconds, up to 60.
        required: false
        schema:
          type: number
          minimum: 0
      responses:
        '200':
          description: One entry a join
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Report'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{id}/result:
    get:
      tags:
      - results
      summary: Download a job's result
      operationId: get_result
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: wait
        in: query
        description: Holds the answer until the job ends, for at most this many seconds, up to 60.
        required: false
        schema:
          type: number
          minimum: 0
      - name: name
        in: query
        description: What the file is called, before its extension. It follows the rules for a dataset's name.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The file, or a zip where it is partitioned
          content:
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/FileBytes'
            application/json:
              schema:
                $ref: '#/components/schemas/JsonRows'
            '*/*':
              schema:
                $ref: '#/components/schemas/FileBytes'
        '206':
          description: The range that was asked for
        '304':
          description: The client has it already
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{id}/rows:
    get:
      tags:
      - results
      summary: Page through the first 100,000 rows of a result
      operationId: get_result_rows
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: offset
        in: query
        description: From 0.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: limit
        in: query
        description: 'Default: 100.'
        required: false
        schema:
          type: integer
          maximum: 10000
          minimum: 0
      - name: numbers
        in: query
        description: string makes every number a string, which keeps its digits in JavaScript.
        required: false
        schema:
          type: string
          enum:
          - number
          - string
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RowPage'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{id}/unmatched:
    get:
      tags:
      - results
      summary: Download the rows that a job's report counts as unmatched
      operationId: get_unmatched_rows
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: join
        in: query
        description: 'The join''s position in the report, from 0. Default: 0.'
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: side
        in: query
        description: 'Default: left.'
        required: false
        schema:
          type: string
          enum:
          - left
          - right
      - name: name
        in: query
        description: What the file is called, before its extension. It follows the rules for a dataset's name.
        required: false
        schema:
          type: string
          minLength: 1
      - name: format
        in: query
        description: csv, tsv, jsonl, json, parquet, avro, arrow or xlsx.
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - jsonl
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - none
      - name: header
        in: query
        description: true or false.
        required: false
        schema:
          type: boolean
      - name: delimiter
        in: query
        description: Any text, or tab or semicolon.
        required: false
        schema:
          type: string
          minLength: 1
      - name: 'null'
        in: query
        description: The text for null.
        required: false
        schema:
          type: string
      - name: quoting
        in: query
        description: needed or all.
        required: false
        schema:
          type: string
          enum:
          - needed
          - all
      - name: ragged
        in: query
        description: true leaves out the null cells at the end of a row.
        required: false
        schema:
          type: boolean
      - name: escape_formulas
        in: query
        description: true puts ' before text that a spreadsheet would run.
        required: false
        schema:
          type: boolean
      - name: compression
        in: query
        description: gzip or zstd for text; the format's own codecs for Parquet, Avro and Arrow.
        required: false
        schema:
          type: string
          enum:
          - none
          - gzip
          - zstd
          - snappy
          - lz4
          - brotli
          - deflate
          - bzip2
          - xz
      - name: avro_schema
        in: query
        description: An Avro record schema, as JSON.
        required: false
        schema:
          type: string
          minLength: 1
      - name: partition_by
        in: query
        description: Column names, separated by commas.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The file
          content:
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/FileBytes'
            application/json:
              schema:
                $ref: '#/components/schemas/JsonRows'
            '*/*':
              schema:
                $ref: '#/components/schemas/FileBytes'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/join:
    post:
      tags:
      - join
      summary: Join files in one call, or look rows up
      description: A job body in JSON is answered in JSON, unless its `output` says otherwise.
      operationId: join_files
      parameters:
      - name: format
        in: query
        description: The result's format
        required: false
        schema:
          $ref: '#/components/schemas/Format'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/JobSpec'
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/JoinForm'
        required: true
      responses:
        '200':
          description: The result
          headers:
            Joind-Warnings:
              schema:
                type: string
              description: The codes of any warnings
          content:
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/FileBytes'
            application/json:
              schema:
                $ref: '#/components/schemas/JsonRows'
            '*/*':
              schema:
                $ref: '#/components/schemas/FileBytes'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/me:
    get:
      tags:
      - access
      summary: Show the workspace of the key that is sent, and whether it may write
      operationId: get_me
      responses:
        '200':
          description: The caller
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Me'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/plans:
    post:
      tags:
      - jobs
      summary: Check a job and show what it would do, without running it
      operationId: create_plan
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/JobSpec'
        required: true
      responses:
        '200':
          description: The plan
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Plan'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/reports:
    post:
      tags:
      - jobs
      summary: Count the matches of a job's joins, and keep nothing
      description: Only `from`, `joins`, `sql`, `inputs` and `params` count.
      operationId: create_report
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/JobSpec'
        required: true
      responses:
        '200':
          description: One entry a join
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Report'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/uploads:
    post:
      tags:
      - uploads
      summary: Start a resumable upload
      operationId: create_upload
      parameters:
      - name: Tus-Resumable
        in: header
        required: true
        schema:
          type: string
        example: 1.0.0
      - name: Upload-Length
        in: header
        required: true
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: Upload-Metadata
        in: header
        required: false
        schema:
          type: string
      responses:
        '201':
          description: The upload
          headers:
            Location:
              schema:
                type: string
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    options:
      tags:
      - uploads
      summary: What the server supports of tus
      operationId: describe_uploads
      responses:
        '204':
          description: In the Tus- headers
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/uploads/{id}:
    delete:
      tags:
      - uploads
      summary: Remove an upload
      operationId: delete_upload
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: Tus-Resumable
        in: header
        required: true
        schema:
          type: string
        example: 1.0.0
      responses:
        '204':
          description: Deleted
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    head:
      tags:
      - uploads
      summary: How much of an upload has come
      operationId: get_upload
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: Tus-Resumable
        in: header
        required: true
        schema:
          type: string
        example: 1.0.0
      responses:
        '200':
          description: In the headers
          headers:
            Upload-Length:
              schema:
                type: integer
                format: int64
                minimum: 0
            Upload-Offset:
              schema:
                type: integer
                format: int64
                minimum: 0
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    patch:
      tags:
      - uploads
      summary: Send more of an upload
      description: tus's own media type, `application/offset+octet-stream`, is taken too.
      operationId: continue_upload
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: Tus-Resumable
        in: header
        required: true
        schema:
          type: string
        example: 1.0.0
      - name: Upload-Offset
        in: header
        required: true
        schema:
          type: integer
          format: int64
          minimum: 0
      requestBody:
        content:
          application/octet-stream; tus=offset:
            schema:
              $ref: '#/components/schemas/FileBytes'
        required: true
      responses:
        '204':
          description: Stored
          headers:
            Upload-Offset:
              schema:
                type: integer
                format: int64
                minimum: 0
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/views:
    get:
      tags:
      - views
      summary: List views, newest first
      operationId: list_views
      parameters:
      - name: limit
        in: query
        description: The size of the page.
        required: false
        schema:
          type: integer
          maximum: 10000
          minimum: 1
      - name: cursor
        in: query
        description: The next of an earlier answer.
        required: false
        schema:
          type: string
          pattern: ^[0-9]{1,18}$
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/List_View'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/views/{name}:
    get:
      tags:
      - views
      summary: Get a view
      description: '`wait` holds the answer until its refresh for all earlier writes has ended.'
      operationId: get_view
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: wait
        in: query
        description: Holds the answer until the job ends, for at most this many seconds, up to 60.
        required: false
        schema:
          type: number
          minimum: 0
      responses:
        '200':
          description: The view
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/View'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    put:
      tags:
      - views
      summary: Store a job under a name
      description: |-
        It is checked as a job is. Its `params` are defaults, and any other `$name` is required. With `refresh`, a first run
        starts, and `wait` holds the answer until that has ended.
      operationId: put_view
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: wait
        in: query
        description: Holds the answer until the job ends, for at most this many seconds, up to 60.
        required: false
        schema:
          type: number
          minimum: 0
      - name: If-Match
        in: header
        description: The write happens only if the dataset or view has this etag.
        required: false
        schema:
          type: string
      - name: If-None-Match
        in: header
        description: With *, the write happens only if there is no such dataset or view.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ViewSpec'
        required: true
      responses:
        '200':
          description: The view was replaced
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/View'
        '201':
          description: The view is new
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/View'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - views
      summary: Delete a view
      operationId: delete_view
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: If-Match
        in: header
        description: The write happens only if the dataset or view has this etag.
        required: false
        schema:
          type: string
      - name: If-None-Match
        in: header
        description: With *, the write happens only if there is no such dataset or view.
        required: false
        schema:
          type: string
      responses:
        '204':
          description: Deleted
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/views/{name}/call:
    post:
      tags:
      - views
      summary: Run a view with parameters and other inputs
      description: The answer is in JSON, unless `format` says otherwise.
      operationId: call_view
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: format
        in: query
        description: csv, tsv, jsonl, json, parquet, avro, arrow or xlsx.
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - jsonl
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - none
      - name: header
        in: query
        description: true or false.
        required: false
        schema:
          type: boolean
      - name: delimiter
        in: query
        description: Any text, or tab or semicolon.
        required: false
        schema:
          type: string
          minLength: 1
      - name: 'null'
        in: query
        description: The text for null.
        required: false
        schema:
          type: string
      - name: quoting
        in: query
        description: needed or all.
        required: false
        schema:
          type: string
          enum:
          - needed
          - all
      - name: ragged
        in: query
        description: true leaves out the null cells at the end of a row.
        required: false
        schema:
          type: boolean
      - name: escape_formulas
        in: query
        description: true puts ' before text that a spreadsheet would run.
        required: false
        schema:
          type: boolean
      - name: compression
        in: query
        description: gzip or zstd for text; the format's own codecs for Parquet, Avro and Arrow.
        required: false
        schema:
          type: string
          enum:
          - none
          - gzip
          - zstd
          - snappy
          - lz4
          - brotli
          - deflate
          - bzip2
          - xz
      - name: avro_schema
        in: query
        description: An Avro record schema, as JSON.
        required: false
        schema:
          type: string
          minLength: 1
      - name: partition_by
        in: query
        description: Column names, separated by commas.
        required: false
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ViewCall'
        required: true
      responses:
        '200':
          description: The rows
          content:
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/FileBytes'
            application/json:
              schema:
                $ref: '#/components/schemas/JsonRows'
            '*/*':
              schema:
                $ref: '#/components/schemas/FileBytes'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/views/{name}/content:
    get:
      tags:
      - views
      summary: Run a view, and download its rows in any format
      description: Each parameter of the view is given as `param.NAME=VALUE`.
      operationId: get_view_content
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: format
        in: query
        description: csv, tsv, jsonl, json, parquet, avro, arrow or xlsx.
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - jsonl
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - none
      - name: header
        in: query
        description: true or false.
        required: false
        schema:
          type: boolean
      - name: delimiter
        in: query
        description: Any text, or tab or semicolon.
        required: false
        schema:
          type: string
          minLength: 1
      - name: 'null'
        in: query
        description: The text for null.
        required: false
        schema:
          type: string
      - name: quoting
        in: query
        description: needed or all.
        required: false
        schema:
          type: string
          enum:
          - needed
          - all
      - name: ragged
        in: query
        description: true leaves out the null cells at the end of a row.
        required: false
        schema:
          type: boolean
      - name: escape_formulas
        in: query
        description: true puts ' before text that a spreadsheet would run.
        required: false
        schema:
          type: boolean
      - name: compression
        in: query
        description: gzip or zstd for text; the format's own codecs for Parquet, Avro and Arrow.
        required: false
        schema:
          type: string
          enum:
          - none
          - gzip
          - zstd
          - snappy
          - lz4
          - brotli
          - deflate
          - bzip2
          - xz
      - name: avro_schema
        in: query
        description: An Avro record schema, as JSON.
        required: false
        schema:
          type: string
          minLength: 1
      - name: partition_by
        in: query
        description: Column names, separated by commas.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The file
          content:
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/FileBytes'
            application/json:
              schema:
                $ref: '#/components/schemas/JsonRows'
            '*/*':
              schema:
                $ref: '#/components/schemas/FileBytes'
        '304':
          description: The client has it already
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/views/{name}/jobs:
    post:
      tags:
      - views
      summary: Submit a view as a job
      description: Unlike `/content` and `/call`, this acts on `save_as`, `send_to` and `webhook`.
      operationId: create_view_job
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: wait
        in: query
        description: Holds the answer until the job ends, for at most this many seconds, up to 60.
        required: false
        schema:
          type: number
          minimum: 0
      - name: Idempotency-Key
        in: header
        description: For 7 days, the same key and request give the first answer again.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ViewCall'
        required: true
      responses:
        '202':
          description: The job
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/views/{name}/links:
    post:
      tags:
      - views
      summary: Make a signed address that runs a view
      description: Each parameter of the view is given as `param.NAME=VALUE`, and the link's holder cannot change them.
      operationId: create_view_link
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: ttl
        in: query
        description: 'How long the link works, up to 7d. Default: 1h.'
        required: false
        schema:
          type: string
          minLength: 1
      - name: format
        in: query
        description: csv, tsv, jsonl, json, parquet, avro, arrow or xlsx.
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - jsonl
          - json
          - parquet
          - avro
          - arrow
          - xlsx
          - none
      - name: header
        in: query
        description: true or false.
        required: false
        schema:
          type: boolean
      - name: delimiter
        in: query
        description: Any text, or tab or semicolon.
        required: false
        schema:
          type: string
          minLength: 1
      - name: 'null'
        in: query
        description: The text for null.
        required: false
        schema:
          type: string
      - name: quoting
        in: query
        description: needed or all.
        required: false
        schema:
          type: string
          enum:
          - needed
          - all
      - name: ragged
        in: query
        description: true leaves out the null cells at the end of a row.
        required: false
        schema:
          type: boolean
      - name: escape_formulas
        in: query
        description: true puts ' before text that a spreadsheet would run.
        required: false
        schema:
          type: boolean
      - name: compression
        in: query
        description: gzip or zstd for text; the format's own codecs for Parquet, Avro and Arrow.
        required: false
        schema:
          type: string
          enum:
          - none
          - gzip
          - zstd
          - snappy
          - lz4
          - brotli
          - deflate
          - bzip2
          - xz
      - name: avro_schema
        in: query
        description: An Avro record schema, as JSON.
        required: false
        schema:
          type: string
          minLength: 1
      - name: partition_by
        in: query
        description: Column names, separated by commas.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The link
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Link'
        4XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: An error
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
components:
  schemas:
    Answer:
      type: object
      required:
      - means
      - read
      properties:
        means:
          type: string
        read:
          type: object
          description: The read options that give this answer, in an upload or in a PATCH of the dataset.
          additionalProperties: {}
          propertyNames:
            type: string
    AsofSpec:
      type: object
      required:
      - left
      - right
      properties:
        left:
          $ref: '#/components/schemas/KeySide'
        right:
          $ref: '#/components/schemas/KeySide'
        direction:
          $ref: '#/components/schemas/Direction'
        tolerance:
          description: 'The largest distance: a number, or a time such as "10m".'
      additionalProperties: false
    ChangesReport:
      type: object
      required:
      - rows
      - columns
      properties:
        rows:
          type: integer
          format: int64
          description: Matched rows in which any column differs.
          minimum: 0
        columns:
          type: object
          description: For each column that is compared, the rows in which it differs.
          additionalProperties:
            type: integer
            format: int64
            minimum: 0
          propertyNames:
            type: string
    Code:
      type: string
      description: A stable name for what went wrong.
      enum:
      - invalid_request
      - unauthorized
      - forbidden
      - not_found
      - method_not_allowed
      - request_timeout
      - upload_conflict
      - name_taken
      - job_not_finished
      - no_result
      - result_expired
      - precondition_failed
      - too_large
      - unsupported_media_type
      - range_not_satisfiable
      - empty_file
      - bad_encoding
      - bad_row
      - bad_value
      - bad_file
      - schema_mismatch
      - unknown_dataset
      - unknown_connection
      - unknown_column
      - ambiguous_column
      - ambiguous_values
      - incompatible_keys
      - invalid_expression
      - invalid_job
      - idempotency_conflict
      - expectation_failed
      - too_many_rows
      - out_of_memory
      - timed_out
      - queue_full
      - busy
      - internal
      - storage_damaged
      - connection_failed
      - unavailable
      - storage_full
    ColumnInfo:
      type: object
      required:
      - name
      - type
      properties:
        name:
          type: string
        type:
          $ref: '#/components/schemas/Kind'
        nulls:
          type:
          - integer
          - 'null'
          format: int64
          description: Known for datasets only.
          minimum: 0
        reads_as:
          oneOf:
          - $ref: '#/components/schemas/Kind'
            description: 'For text whose cells all spell values: the type by which it is ordered, compared and summed.'
          - type: 'null'
        doubt:
          oneOf:
          - $ref: '#/components/schemas/Doubt'
            description: Its cells fit two readings. A job that depends on the choice is refused.
          - type: 'null'
    Compression:
      type: string
      enum:
      - none
      - gzip
      - zstd
      - snappy
      - lz4
      - brotli
      - deflate
      - bzip2
      - xz
    Computed:
      type: object
      required:
      - expr
      properties:
        expr:
          type: string
      additionalProperties: false
    Connection:
      type: object
      description: A place that jobs may name.
      required:
      - name
      - kind
      - write
      properties:
        name:
          type: string
        kind:
          $ref: '#/components/schemas/ConnectionKind'
        write:
          type: boolean
          description: Whether `send_to` may name it.
    ConnectionKind:
      type: string
      enum:
      - postgres
      - s3
      - file
      - http
    Dataset:
      type: object
      required:
      - id
      - etag
      - created_at
      - rows
      - bytes
      - rejected_rows
      - columns
      - read
      - warnings
      properties:
        id:
          type: string
          format: uuid
        name:
          type:
          - string
          - 'null'
        title:
          type:
          - string
          - 'null'
          description: 'With `name_from`: the file''s name without its endings, in any script. A rename removes it.'
        etag:
          type: string
          description: Every write changes it.
        created_at:
          type: string
          format: date-time
        expires_at:
          type:
          - string
          - 'null'
          format: date-time
        rows:
          type: integer
          format: int64
          minimum: 0
        bytes:
          type: integer
          format: int64
          description: As stored, less the share of rows that were replaced or deleted by key.
          minimum: 0
        rejected_rows:
          type: integer
          format: int64
          minimum: 0
        columns:
          type: array
          items:
            $ref: '#/components/schemas/ColumnInfo'
        read:
          $ref: '#/components/schemas/ReadUsed'
        warnings:
          type: array
          items:
            $ref: '#/components/schemas/Warning'
        error:
          oneOf:
          - $ref: '#/components/schemas/Problem'
            description: In a list, for a dataset that cannot be read. Only its id, name and etag then mean anything.
          - type: 'null'
      example:
        id: 6f1c1e0e-8d0a-4a57-9a0e-3c5d1f2b7a10
        name: users
        etag: 0b6f3a1d5c2e4f7a8b9c0d1e2f3a4b5c
        created_at: 2026-01-31T09:30:00Z
        expires_at: null
        rows: 6
        bytes: 96
        rejected_rows: 0
        columns:
        - name: id
          type: integer
          nulls: 0
        read:
          format: csv
          delimiter: ','
          header: true
        warnings: []
    DatasetChanges:
      type: object
      description: A field that is left out stays as it is.
      properties:
        name:
          type:
          - string
          - 'null'
          description: null leaves it without a name.
        ttl:
          type:
          - string
          - 'null'
          description: It expires after this time from now, such as 7d. null keeps it for good.
        read:
          type:
          - object
          - 'null'
          description: |-
            Reads the stored cells again, which settles a doubt. It takes type.COLUMN, decimal.COLUMN, date_format.COLUMN
            and null, which may be a list.
          additionalProperties: {}
          propertyNames:
            type: string
      additionalProperties: false
    Direction:
      type: string
      enum:
      - backward
      - forward
      - nearest
    Doubt:
      type: object
      description: What is in doubt about a column.
      required:
      - column
      - question
      - answers
      properties:
        dataset:
          type:
          - string
          - 'null'
          description: 'In an error: the dataset that has the column.'
        column:
          type: string
        question:
          type: string
        answers:
          type: array
          items:
            $ref: '#/components/schemas/Answer'
    EngineChoice:
      type: string
      enum:
      - auto
      - embedded
      - cluster
    Example:
      type: object
      required:
      - left
      - right
      properties:
        left:
          $ref: '#/components/schemas/KeyValues'
        right:
          $ref: '#/components/schemas/KeyValues'
    FileBytes:
      type: string
      format: binary
      description: The bytes of a file.
    Format:
      type: string
      enum:
      - csv
      - tsv
      - jsonl
      - json
      - parquet
      - avro
      - arrow
      - xlsx
      - none
    FromSpec:
      oneOf:
      - type: string
      - $ref: '#/components/schemas/InputSpec'
      description: A dataset's name or id, or an input in full.
    FuzzyReport:
      type: object
      required:
      - histogram
      - ambiguous_rows
      - weakest
      - ambiguous
      - near_misses
      properties:
        histogram:
          type: array
          items:
            type: integer
            format: int64
            minimum: 0
          description: The left rows by their best score, in 20 steps of 0.05. The last includes 1.
        ambiguous_rows:
          type: integer
          format: int64
          description: Left rows whose best key reached the threshold, and lacked the lead.
          minimum: 0
        weakest:
          type: array
          items:
            $ref: '#/components/schemas/ScoredPair'
          description: The matches with the lowest scores.
        ambiguous:
          type: array
          items:
            $ref: '#/components/schemas/ScoredPair'
          description: Ambiguous rows with their best key, the highest scores first.
        near_misses:
          type: array
          items:
            $ref: '#/components/schemas/ScoredPair'
          description: The rows that came closest to the threshold from below.
    FuzzySpec:
      type: object
      description: Matches each left row with the right key whose text is most like its own.
      required:
      - 'on'
      properties:
        'on':
          $ref: '#/components/schemas/OnSpec'
          description: Several keys are read as one text.
        threshold:
          type:
          - number
          - 'null'
          format: double
          description: 'The least score, from 0 to 1. Default: 0.4.'
        margin:
          type:
          - number
          - 'null'
          format: double
          description: 'The lead that the best key needs over the next. Default: 0.1, and 0 with `pair` or `top`.'
        top:
          type:
          - integer
          - 'null'
          format: int32
          description: 'How many keys a left row gets, up to 100. Default: 1.'
          minimum: 0
        score:
          type:
          - string
          - 'null'
          description: The name of a new column, with the score.
      additionalProperties: false
    GroupSpec:
      oneOf:
      - type: string
      - $ref: '#/components/schemas/Grouped'
      description: A column, or an expression with a name.
    Grouped:
      type: object
      required:
      - expr
      - as
      properties:
        expr:
          type: string
        as:
          type: string
      additionalProperties: false
    InputFormat:
      type: string
      enum:
      - csv
      - json
      - parquet
      - avro
      - arrow
      - xlsx
      - xls
      - ods
    InputSpec:
      type: object
      properties:
        dataset:
          type:
          - string
          - 'null'
          description: An input has one of `dataset`, `query`, `view`, `union`, `rows` and `connection`.
        query:
          oneOf:
          - $ref: '#/components/schemas/JobSpec'
            description: Another job, without `output`, `save_as`, `send_to`, `report`, `engine` or `webhook`.
          - type: 'null'
        view:
          type:
          - string
          - 'null'
          description: The name of a view.
        params:
          type:
          - object
          - 'null'
          description: 'For `view`: its parameters.'
          additionalProperties: {}
          propertyNames:
            type: string
        union:
          type:
          - array
          - 'null'
          items:
            type: string
          description: Datasets to stack. `*` in a name stands for any text.
        rows:
          type:
          - array
          - 'null'
          items:
            type: object
            additionalProperties: {}
            propertyNames:
              type: string
          description: The rows themselves.
        connection:
          type:
          - string
          - 'null'
          description: A connection's name, with `table` or `path`.
        table:
          type:
          - string
          - 'null'
        path:
          type:
          - string
          - 'null'
          description: A file, or with a closing `/` a folder of parts.
        read:
          type:
          - object
          - 'null'
          description: 'For `path`: read options, by name.'
          additionalProperties: {}
          propertyNames:
            type: string
        source_column:
          type:
          - string
          - 'null'
          description: 'For `union`: the name of a new last column, with each row''s dataset.'
        new_columns:
          oneOf:
          - $ref: '#/components/schemas/NewColumns'
            description: 'For `union`: allow says that a column which a part lacks is null there, and has no other name.'
          - type: 'null'
        unnest:
          oneOf:
          - $ref: '#/components/schemas/UnnestSpec'
          - type: 'null'
        as:
          type:
          - string
          - 'null'
        where:
          type:
          - string
          - 'null'
          description: A SQL condition that applies before the join.
        if_match:
          type:
          - string
          - 'null'
          description: The job is refused unless the dataset has this etag.
      additionalProperties: false
    Job:
      type: object
      required:
      - id
      - status
      - progress
      - attempts
      - spec
      - warnings
      - created_at
      - inputs
      - rows_read
      - joins
      - steps
      - spilled_bytes
      properties:
        id:
          type: string
          format: uuid
        status:
          $ref: '#/components/schemas/Status'
        progress:
          type: number
          format: double
          description: From 0 to 1.
        attempts:
          type: integer
          format: int32
          minimum: 0
        spec:
          description: The body that was submitted.
        view:
          type:
          - string
          - 'null'
          description: The view that it refreshes.
        error:
          oneOf:
          - $ref: '#/components/schemas/Problem'
          - type: 'null'
        warnings:
          type: array
          items:
            $ref: '#/components/schemas/Warning'
        created_at:
          type: string
          format: date-time
        started_at:
          type:
          - string
          - 'null'
          format: date-time
        finished_at:
          type:
          - string
          - 'null'
          format: date-time
        expires_at:
          type:
          - string
          - 'null'
          format: date-time
          description: When the result is removed.
        inputs:
          type: array
          items:
            $ref: '#/components/schemas/JobInput'
          description: The datasets that it reads. One that is named twice is listed twice, each time under its alias.
        rows_read:
          type: object
          description: 'Once it has succeeded: by alias, the rows of each input that it ran on. A refresh may need only the new ones.'
          additionalProperties:
            type: integer
            format: int64
            minimum: 0
          propertyNames:
            type: string
        engine:
          oneOf:
          - $ref: '#/components/schemas/EngineChoice'
            description: The engine that ran it.
          - type: 'null'
        engine_reason:
          type:
          - string
          - 'null'
          description: Why that engine ran it.
        joins:
          type: array
          items:
            $ref: '#/components/schemas/JoinRun'
          description: What really ran; empty until then.
        steps:
          type: array
          items:
            $ref: '#/components/schemas/Step'
          description: The operators that ran, each after those that feed it. It is empty until then, and for a job on the cluster.
        spilled_bytes:
          type: integer
          format: int64
          description: Bytes written to disk because they did not fit in memory.
          minimum: 0
        result:
          oneOf:
          - $ref: '#/components/schemas/JobResult'
          - type: 'null'
    JobInput:
      type: object
      required:
      - alias
      - dataset_id
      - rows
      properties:
        alias:
          type: string
        dataset_id:
          type: string
          format: uuid
        rows:
          type: integer
          format: int64
          minimum: 0
    JobResult:
      type: object
      required:
      - rows
      - bytes
      - format
      - columns
      properties:
        rows:
          type: integer
          format: int64
          minimum: 0
        bytes:
          type: integer
          format: int64
          minimum: 0
        format:
          $ref: '#/components/schemas/Format'
        columns:
          type: array
          items:
            $ref: '#/components/schemas/ColumnInfo'
        url:
          type:
          - string
          - 'null'
          description: Null where no file was written.
        dataset_id:
          type:
          - string
          - 'null'
          format: uuid
          description: The dataset that `save_as` wrote.
        inputs_kept:
          type: boolean
          description: Whether `/unmatched` can give its unmatched rows, and `/content` a result of any size.
    JobSpec:
      type: object
      properties:
        sql:
          type:
          - string
          - 'null'
          description: |-
            One SELECT in PostgreSQL's dialect, in the place of the fields from `from` to `offset`. A table's name is one
            of `inputs`, a file of the call, or a dataset.
        inputs:
          type: object
          description: 'For `sql`: inputs by the names that it calls them. None has `as`.'
          additionalProperties:
            $ref: '#/components/schemas/InputSpec'
          propertyNames:
            type: string
        from:
          oneOf:
          - $ref: '#/components/schemas/FromSpec'
            description: A job has this or `sql`.
          - type: 'null'
        joins:
          type: array
          items:
            $ref: '#/components/schemas/JoinSpec'
          description: Applied left to right.
          maxItems: 63
        where:
          type:
          - string
          - 'null'
          description: A SQL condition on the joined rows.
        group_by:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/GroupSpec'
          description: One row for each value of these. An empty list makes one group of all rows.
        select:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/SelectSpec'
          description: 'Default: every column.'
        having:
          type:
          - string
          - 'null'
          description: A SQL condition on the output columns.
        distinct:
          type: boolean
        order_by:
          type: array
          items:
            $ref: '#/components/schemas/OrderSpec'
        distinct_on:
          type: array
          items:
            type: string
          description: Output columns. The first row for each of their values is kept.
        limit:
          type:
          - integer
          - 'null'
          format: int64
          minimum: 0
        offset:
          type:
          - integer
          - 'null'
          format: int64
          description: Rows to leave out, before those that `limit` counts.
          minimum: 0
        params:
          type: object
          description: Numbers, text and booleans, which expressions and `sql` use as `$name`.
          additionalProperties: {}
          propertyNames:
            type: string
        keep_order:
          type:
          - boolean
          - 'null'
          description: 'Default: true. Rows follow the order of `from`, then of each joined input.'
        naming:
          $ref: '#/components/schemas/Naming'
        max_rows:
          type:
          - integer
          - 'null'
          format: int64
          description: A larger result fails the job.
          minimum: 0
        report:
          type: boolean
          description: Computes the match report.
        keep_inputs:
          type:
          - boolean
          - 'null'
          description: |-
            Keeps the inputs as they were read, for as long as the result, so that `/unmatched` and `/content` can use them.
            Default: true for a job with a report and a file.
        engine:
          $ref: '#/components/schemas/EngineChoice'
        output:
          $ref: '#/components/schemas/OutputSpec'
        save_as:
          oneOf:
          - $ref: '#/components/schemas/SaveSpec'
          - type: 'null'
        send_to:
          oneOf:
          - $ref: '#/components/schemas/SendTo'
          - type: 'null'
        webhook:
          type:
          - string
          - 'null'
          description: Where to post the finished job.
      additionalProperties: false
      example:
        from: users
        joins:
        - dataset: addresses
          type: left
          'on':
          - id
    JoinForm:
      type: object
      description: |-
        Each file part is an input, in order, and its name is its alias. `ALIAS.OPTION` sets a read option, before
        that file, and `output.OPTION` an output option. Every field may be a query parameter instead.
      properties:
        'on':
          type: string
          description: '`id`, `k1,k2` or `dept_id=id`.'
        fuzzy:
          type: string
          description: Keys to match by likeness, spelled as `on`.
        type:
          $ref: '#/components/schemas/JoinKind'
        format:
          $ref: '#/components/schemas/Format'
        keep_order:
          type: boolean
        spec:
          type: string
          description: A whole job body, in the place of `on` and `type`. Beside `sql` it holds the other fields, such as `params`.
        sql:
          type: string
          description: |-
            One SELECT, in the place of `on` and `type`. Its tables are the files, by their aliases, and datasets. Send it
            as text: a file with this name is a table.
        left:
          $ref: '#/components/schemas/FileBytes'
        right:
          $ref: '#/components/schemas/FileBytes'
        files[]:
          type: array
          items:
            $ref: '#/components/schemas/FileBytes'
          description: Any number of further inputs, each with its file's stem as its alias.
    JoinKind:
      type: string
      enum:
      - inner
      - left
      - right
      - full
      - semi
      - anti
      - cross
    JoinOrderSpec:
      oneOf:
      - type: string
      - $ref: '#/components/schemas/JoinOrdered'
      description: A column of either side, or a column or an expression with a direction.
    JoinOrdered:
      type: object
      properties:
        column:
          type:
          - string
          - 'null'
        expr:
          type:
          - string
          - 'null'
        desc:
          type: boolean
      additionalProperties: false
    JoinReport:
      type: object
      required:
      - relationship
      - output_rows
      - left
      - right
      - largest_keys
      - suggestions
      properties:
        relationship:
          $ref: '#/components/schemas/Relationship'
          description: Judged on the keys that match.
        output_rows:
          type: integer
          format: int64
          minimum: 0
        left:
          $ref: '#/components/schemas/SideReport'
        right:
          $ref: '#/components/schemas/SideReport'
        largest_keys:
          type: array
          items:
            $ref: '#/components/schemas/KeyCount'
          description: Up to 10 keys on both sides, those that give the most rows first.
        suggestions:
          type: array
          items:
            $ref: '#/components/schemas/Suggestion'
        rules:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/RuleReport'
          description: 'With `otherwise` or `rule`: one for each rule, the join''s own first.'
        changes:
          oneOf:
          - $ref: '#/components/schemas/ChangesReport'
            description: With `changes`.
          - type: 'null'
        fuzzy:
          oneOf:
          - $ref: '#/components/schemas/FuzzyReport'
            description: With `fuzzy`, of all such rules together.
          - type: 'null'
        nearest:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/ScoredPair'
          description: 'For an exact join on text: those keys of the left `unmatched_sample` that have a close right key.'
    JoinRun:
      type: object
      required:
      - strategy
      - reason
      properties:
        strategy:
          $ref: '#/components/schemas/Strategy'
        reason:
          type: string
    JoinSpec:
      type: object
      properties:
        dataset:
          type:
          - string
          - 'null'
          description: An input has one of `dataset`, `query`, `view`, `union`, `rows` and `connection`.
        query:
          oneOf:
          - $ref: '#/components/schemas/JobSpec'
            description: Another job, without `output`, `save_as`, `send_to`, `report`, `engine` or `webhook`.
          - type: 'null'
        view:
          type:
          - string
          - 'null'
          description: The name of a view.
        params:
          type:
          - object
          - 'null'
          description: 'For `view`: its parameters.'
          additionalProperties: {}
          propertyNames:
            type: string
        union:
          type:
          - array
          - 'null'
          items:
            type: string
          description: Datasets to stack. `*` in a name stands for any text.
        rows:
          type:
          - array
          - 'null'
          items:
            type: object
            additionalProperties: {}
            propertyNames:
              type: string
          description: The rows themselves.
        connection:
          type:
          - string
          - 'null'
          description: A connection's name, with `table` or `path`.
        table:
          type:
          - string
          - 'null'
        path:
          type:
          - string
          - 'null'
          description: A file, or with a closing `/` a folder of parts.
        read:
          type:
          - object
          - 'null'
          description: 'For `path`: read options, by name.'
          additionalProperties: {}
          propertyNames:
            type: string
        source_column:
          type:
          - string
          - 'null'
          description: 'For `union`: the name of a new last column, with each row''s dataset.'
        new_columns:
          oneOf:
          - $ref: '#/components/schemas/NewColumns'
            description: 'For `union`: allow says that a column which a part lacks is null there, and has no other name.'
          - type: 'null'
        unnest:
          oneOf:
          - $ref: '#/components/schemas/UnnestSpec'
          - type: 'null'
        as:
          type:
          - string
          - 'null'
        where:
          type:
          - string
          - 'null'
          description: A SQL condition that applies to this input before the join.
        if_match:
          type:
          - string
          - 'null'
          description: The job is refused unless the dataset has this etag.
        type:
          $ref: '#/components/schemas/JoinKind'
        'on':
          oneOf:
          - $ref: '#/components/schemas/OnSpec'
          - type: 'null'
        condition:
          type:
          - string
          - 'null'
          description: A further SQL condition that a pair of rows must meet.
        asof:
          oneOf:
          - $ref: '#/components/schemas/AsofSpec'
          - type: 'null'
        fuzzy:
          oneOf:
          - $ref: '#/components/schemas/FuzzySpec'
          - type: 'null'
        strategy:
          $ref: '#/components/schemas/Strategy'
        nulls_match:
          type: boolean
        normalize:
          type: array
          items:
            $ref: '#/components/schemas/Normalize'
        multiple:
          $ref: '#/components/schemas/Multiple'
        order_by:
          type: array
          items:
            $ref: '#/components/schemas/JoinOrderSpec'
          description: What `first`, `last` and `pair` go by, in the place of upload order.
        otherwise:
          type: array
          items:
            $ref: '#/components/schemas/RuleSpec'
          description: Further rules, tried in order for the left rows that have no match yet.
        rule:
          type:
          - string
          - 'null'
          description: The name of a new column, with the number of the rule that matched.
        changes:
          type:
          - string
          - 'null'
          description: The name of a new column, which lists the columns whose values differ between the sides.
        expect:
          oneOf:
          - $ref: '#/components/schemas/Relationship'
          - type: 'null'
        min_match:
          oneOf:
          - $ref: '#/components/schemas/MinMatch'
          - type: 'null'
        overlap:
          $ref: '#/components/schemas/Overlap'
        indicator:
          type:
          - string
          - 'null'
          description: 'The name of a new last column: both, left_only or right_only.'
      additionalProperties: false
    JsonRows:
      type: array
      items:
        type: object
      description: 'A file in the format `json`: an object for each row.'
    KeyCount:
      type: object
      required:
      - key
      - left_rows
      - right_rows
      properties:
        key:
          $ref: '#/components/schemas/KeyValues'
        left_rows:
          type: integer
          format: int64
          minimum: 0
        right_rows:
          type: integer
          format: int64
          minimum: 0
    KeyPair:
      type: object
      required:
      - left
      - right
      properties:
        left:
          $ref: '#/components/schemas/KeySide'
        right:
          $ref: '#/components/schemas/KeySide'
      additionalProperties: false
    KeySide:
      oneOf:
      - type: string
      - $ref: '#/components/schemas/Computed'
      description: A column, or an expression.
    KeySpec:
      oneOf:
      - type: string
      - $ref: '#/components/schemas/KeyPair'
      description: A name on both sides, or one side each.
    KeyValues:
      type: array
      items: {}
      description: The values of a key, as a JSON array with all its digits.
    Kind:
      type: string
      description: A column's type as clients see it.
      enum:
      - text
      - integer
      - decimal
      - float
      - boolean
      - date
      - time
      - timestamp
      - timestamptz
      - interval
      - binary
      - list
      - struct
      - map
    LikelyKey:
      type: object
      required:
      - left
      - right
      - match_rate
      - matched_values
      - relationship
      properties:
        left:
          type: string
        right:
          type: string
        match_rate:
          type: number
          format: double
          description: The share of left rows that find a match.
        matched_values:
          type: integer
          format: int64
          description: Distinct values on both sides.
          minimum: 0
        relationship:
          $ref: '#/components/schemas/Relationship'
    LikelyKeys:
      type: object
      required:
      - items
      - sampled
      properties:
        items:
          type: array
          items:
            $ref: '#/components/schemas/LikelyKey'
        sampled:
          type: boolean
          description: Only some rows or columns were read, so the figures are estimates.
    Link:
      type: object
      required:
      - url
      - expires_at
      properties:
        url:
          type: string
          description: A path on this server that needs no key.
        expires_at:
          type: string
          format: date-time
    List_Connection:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            description: A place that jobs may name.
            required:
            - name
            - kind
            - write
            properties:
              name:
                type: string
              kind:
                $ref: '#/components/schemas/ConnectionKind'
              write:
                type: boolean
                description: Whether `send_to` may name it.
        next:
          type:
          - string
          - 'null'
          description: The cursor of the next page, or null.
    List_Dataset:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - id
            - etag
            - created_at
            - rows
            - bytes
            - rejected_rows
            - columns
            - read
            - warnings
            properties:
              id:
                type: string
                format: uuid
              name:
                type:
                - string
                - 'null'
              title:
                type:
                - string
                - 'null'
                description: 'With `name_from`: the file''s name without its endings, in any script. A rename removes it.'
              etag:
                type: string
                description: Every write changes it.
              created_at:
                type: string
                format: date-time
              expires_at:
                type:
                - string
                - 'null'
                format: date-time
              rows:
                type: integer
                format: int64
                minimum: 0
              bytes:
                type: integer
                format: int64
                description: As stored, less the share of rows that were replaced or deleted by key.
                minimum: 0
              rejected_rows:
                type: integer
                format: int64
                minimum: 0
              columns:
                type: array
                items:
                  $ref: '#/components/schemas/ColumnInfo'
              read:
                $ref: '#/components/schemas/ReadUsed'
              warnings:
                type: array
                items:
                  $ref: '#/components/schemas/Warning'
              error:
                oneOf:
                - $ref: '#/components/schemas/Problem'
                  description: In a list, for a dataset that cannot be read. Only its id, name and etag then mean anything.
                - type: 'null'
            example:
              id: 6f1c1e0e-8d0a-4a57-9a0e-3c5d1f2b7a10
              name: users
              etag: 0b6f3a1d5c2e4f7a8b9c0d1e2f3a4b5c
              created_at: 2026-01-31T09:30:00Z
              expires_at: null
              rows: 6
              bytes: 96
              rejected_rows: 0
              columns:
              - name: id
                type: integer
                nulls: 0
              read:
                format: csv
                delimiter: ','
                header: true
              warnings: []
        next:
          type:
          - string
          - 'null'
          description: The cursor of the next page, or null.
    List_Job:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - id
            - status
            - progress
            - attempts
            - spec
            - warnings
            - created_at
            - inputs
            - rows_read
            - joins
            - steps
            - spilled_bytes
            properties:
              id:
                type: string
                format: uuid
              status:
                $ref: '#/components/schemas/Status'
              progress:
                type: number
                format: double
                description: From 0 to 1.
              attempts:
                type: integer
                format: int32
                minimum: 0
              spec:
                description: The body that was submitted.
              view:
                type:
                - string
                - 'null'
                description: The view that it refreshes.
              error:
                oneOf:
                - $ref: '#/components/schemas/Problem'
                - type: 'null'
              warnings:
                type: array
                items:
                  $ref: '#/components/schemas/Warning'
              created_at:
                type: string
                format: date-time
              started_at:
                type:
                - string
                - 'null'
                format: date-time
              finished_at:
                type:
                - string
                - 'null'
                format: date-time
              expires_at:
                type:
                - string
                - 'null'
                format: date-time
                description: When the result is removed.
              inputs:
                type: array
                items:
                  $ref: '#/components/schemas/JobInput'
                description: The datasets that it reads. One that is named twice is listed twice, each time under its alias.
              rows_read:
                type: object
                description: 'Once it has succeeded: by alias, the rows of each input that it ran on. A refresh may need only the new ones.'
                additionalProperties:
                  type: integer
                  format: int64
                  minimum: 0
                propertyNames:
                  type: string
              engine:
                oneOf:
                - $ref: '#/components/schemas/EngineChoice'
                  description: The engine that ran it.
                - type: 'null'
              engine_reason:
                type:
                - string
                - 'null'
                description: Why that engine ran it.
              joins:
                type: array
                items:
                  $ref: '#/components/schemas/JoinRun'
                description: What really ran; empty until then.
              steps:
                type: array
                items:
                  $ref: '#/components/schemas/Step'
                description: The operators that ran, each after those that feed it. It is empty until then, and for a job on the cluster.
              spilled_bytes:
                type: integer
                format: int64
                description: Bytes written to disk because they did not fit in memory.
                minimum: 0
              result:
                oneOf:
                - $ref: '#/components/schemas/JobResult'
                - type: 'null'
        next:
          type:
          - string
          - 'null'
          description: The cursor of the next page, or null.
    List_Reject:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - line
            - reason
            - text
            properties:
              line:
                type: integer
                format: int64
                minimum: 0
              reason:
                type: string
              text:
                type: string
        next:
          type:
          - string
          - 'null'
          description: The cursor of the next page, or null.
    List_ResultFile:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - path
            - rows
            - bytes
            properties:
              path:
                type: string
              rows:
                type: integer
                format: int64
                minimum: 0
              bytes:
                type: integer
                format: int64
                minimum: 0
        next:
          type:
          - string
          - 'null'
          description: The cursor of the next page, or null.
    List_View:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - name
            - etag
            - created_at
            - required_params
            - stale
            properties:
              name:
                type: string
              etag:
                type: string
                description: Every PUT changes it.
              created_at:
                type: string
                format: date-time
                description: The time of the last PUT.
              job:
                type:
                - object
                - 'null'
                description: As it was sent.
              required_params:
                type: array
                items:
                  type: string
                description: The parameters that have no default.
              refresh:
                oneOf:
                - $ref: '#/components/schemas/Refresh'
                - type: 'null'
              last_job:
                type:
                - string
                - 'null'
                format: uuid
                description: The job of its latest refresh.
              stale:
                type: boolean
                description: Whether a refresh is due, has not ended or has failed, or an input or the dataset it replaced has changed since.
              next_run:
                type:
                - string
                - 'null'
                format: date-time
                description: When its schedule next starts a refresh.
              error:
                oneOf:
                - $ref: '#/components/schemas/Problem'
                  description: 'Why it cannot be used: its entry cannot be read, or a view that it reads is gone.'
                - type: 'null'
        next:
          type:
          - string
          - 'null'
          description: The cursor of the next page, or null.
    Me:
      type: object
      required:
      - workspace
      - read_only
      properties:
        workspace:
          type: string
        read_only:
          type: boolean
    MinMatch:
      type: object
      description: The least share of each side's rows that must match, from 0 to 1.
      properties:
        left:
          type:
          - number
          - 'null'
          format: double
        right:
          type:
          - number
          - 'null'
          format: double
      additionalProperties: false
    Multiple:
      type: string
      description: Which of several matching right rows a left row gets.
      enum:
      - all
      - first
      - last
      - pair
    Naming:
      type: string
      enum:
      - suffix
      - qualified
    NewColumns:
      type: string
      description: What to do where the rows that are added have other columns than those before them.
      enum:
      - fail
      - allow
    Normalize:
      type: string
      description: A way to make keys alike, for matching only.
      enum:
      - trim
      - case
      - accents
      - zeros
      - punctuation
    OnSpec:
      oneOf:
      - type: string
      - type: array
        items:
          $ref: '#/components/schemas/KeySpec'
      description: One key, or a list of keys.
    OnWrite:
      type: string
      enum:
      - on_write
    OrderSpec:
      oneOf:
      - type: string
      - $ref: '#/components/schemas/Ordered'
      description: An output column, or one with a direction.
    Ordered:
      type: object
      required:
      - column
      properties:
        column:
          type: string
        desc:
          type: boolean
      additionalProperties: false
    OutputSpec:
      type: object
      properties:
        format:
          $ref: '#/components/schemas/Format'
          default: csv
        header:
          type:
          - boolean
          - 'null'
          description: 'Default: true.'
          default: null
        delimiter:
          type:
          - string
          - 'null'
          default: null
        'null':
          type:
          - string
          - 'null'
          description: 'The text for null. Default: empty.'
          default: null
        quoting:
          oneOf:
          - $ref: '#/components/schemas/Quoting'
          - type: 'null'
          default: null
        ragged:
          type: boolean
          description: Leaves out the null cells at the end of a row.
          default: false
        escape_formulas:
          type: boolean
          description: Puts ' before text that a spreadsheet would run.
          default: false
        compression:
          oneOf:
          - $ref: '#/components/schemas/Compression'
          - type: 'null'
          default: null
        avro_schema:
          description: An Avro record schema, matched to the output columns by name.
        partition_by:
          type: array
          items:
            type: string
          description: Writes a zip in Hive's layout, with a folder for each value of these columns.
          default: []
      additionalProperties: false
    Overlap:
      type: string
      description: What becomes of other columns that both sides have.
      enum:
      - keep_both
      - prefer_left
      - prefer_right
    Plan:
      type: object
      required:
      - columns
      - joins
      - steps
      - warnings
      properties:
        columns:
          type: array
          items:
            $ref: '#/components/schemas/ColumnInfo'
        joins:
          type: array
          items:
            $ref: '#/components/schemas/JoinRun'
        steps:
          type: array
          items:
            $ref: '#/components/schemas/Step'
          description: The operators, each after those that feed it.
        warnings:
          type: array
          items:
            $ref: '#/components/schemas/Warning'
    Problem:
      type: object
      description: A problem document (RFC 9457).
      required:
      - status
      - title
      - detail
      - code
      properties:
        status:
          type: integer
          format: int32
          minimum: 0
        title:
          type: string
        detail:
          type: string
          description: The cause and the way out.
        code:
          $ref: '#/components/schemas/Code'
        pointer:
          type:
          - string
          - 'null'
          description: A JSON pointer into the request.
        line:
          type:
          - integer
          - 'null'
          format: int64
          description: The line in the file or in the SQL, from 1.
          minimum: 0
        column:
          type:
          - integer
          - 'null'
          format: int64
          description: The character in that line of SQL, from 1.
          minimum: 0
        doubt:
          oneOf:
          - $ref: '#/components/schemas/Doubt'
            description: With `ambiguous_values`, where the column is a dataset's.
          - type: 'null'
      example:
        status: 422
        title: Unknown column
        code: unknown_column
        pointer: /joins/0/on/0
        detail: There is no column "custmer_id" in orders. Did you mean "customer_id"?
    Quoting:
      type: string
      enum:
      - needed
      - all
    ReadUsed:
      type: object
      description: How a file was read, whether that was given or detected.
      properties:
        format:
          oneOf:
          - $ref: '#/components/schemas/InputFormat'
          - type: 'null'
          default: null
        compression:
          type:
          - string
          - 'null'
          description: gzip, zstd or zip.
          default: null
        delimiter:
          type:
          - string
          - 'null'
          default: null
        header:
          type:
          - boolean
          - 'null'
          default: null
        skip_rows:
          type:
          - integer
          - 'null'
          format: int64
          default: null
          minimum: 0
        sheet:
          type:
          - string
          - 'null'
          default: null
        sheets:
          type:
          - array
          - 'null'
          items:
            type: string
          description: A workbook's sheets with data.
          default: null
      additionalProperties:
        description: The other options, under their own names.
        default: {}
    Refresh:
      oneOf:
      - $ref: '#/components/schemas/OnWrite'
      - $ref: '#/components/schemas/Schedule'
      description: 'When a view''s job runs by itself: `"on_write"`, or by a schedule.'
    Reject:
      type: object
      required:
      - line
      - reason
      - text
      properties:
        line:
          type: integer
          format: int64
          minimum: 0
        reason:
          type: string
        text:
          type: string
    Relationship:
      type: string
      description: How often a key repeats, left to right.
      enum:
      - many_to_many
      - one_to_one
      - one_to_many
      - many_to_one
    Report:
      type: object
      required:
      - joins
      properties:
        joins:
          type: array
          items:
            $ref: '#/components/schemas/JoinReport'
    ResultFile:
      type: object
      required:
      - path
      - rows
      - bytes
      properties:
        path:
          type: string
        rows:
          type: integer
          format: int64
          minimum: 0
        bytes:
          type: integer
          format: int64
          minimum: 0
    RowPage:
      type: object
      required:
      - columns
      - rows
      - total
      properties:
        columns:
          type: array
          items:
            $ref: '#/components/schemas/ColumnInfo'
        rows:
          type: array
          items:
            type: array
            items: {}
        total:
          type: integer
          format: int64
          minimum: 0
        available:
          type:
          - integer
          - 'null'
          format: int64
          description: 'For a job: how many of its rows can be paged through.'
          minimum: 0
        next:
          type:
          - integer
          - 'null'
          format: int64
          description: The offset of the next page, or null.
          minimum: 0
      example:
        columns:
        - name: id
          type: integer
        rows:
        - - 1
        - - 2
        total: 2
        next: null
    RuleReport:
      type: object
      required:
      - matched_rows
      properties:
        matched_rows:
          type: integer
          format: int64
          description: The left rows that it matched.
          minimum: 0
    RuleSpec:
      type: object
      description: One way in which two rows may match.
      properties:
        'on':
          oneOf:
          - $ref: '#/components/schemas/OnSpec'
          - type: 'null'
        normalize:
          type: array
          items:
            $ref: '#/components/schemas/Normalize'
        condition:
          type:
          - string
          - 'null'
        fuzzy:
          oneOf:
          - $ref: '#/components/schemas/FuzzySpec'
          - type: 'null'
      additionalProperties: false
    SaveAs:
      type: object
      required:
      - name
      properties:
        name:
          type: string
        mode:
          $ref: '#/components/schemas/SaveMode'
        by:
          type: array
          items:
            type: string
          description: 'For replace_matching: the columns whose values name the rows to replace.'
        if_match:
          type:
          - string
          - 'null'
          description: The job fails unless the dataset has this etag, both now and when the result is saved.
        new_columns:
          $ref: '#/components/schemas/NewColumns'
          description: 'For append and replace_matching: whether the result may have other columns than the dataset.'
      additionalProperties: false
    SaveMode:
      type: string
      enum:
      - create
      - replace
      - append
      - replace_matching
    SaveSpec:
      oneOf:
      - type: string
      - $ref: '#/components/schemas/SaveAs'
      description: The name of a new dataset, or a name and a mode.
    Schedule:
      type: object
      required:
      - cron
      properties:
        cron:
          type: string
          description: Such as `0 6 * * *`.
        zone:
          type:
          - string
          - 'null'
          description: 'Such as `Europe/Oslo`. Default: UTC.'
      additionalProperties: false
    ScoredPair:
      type: object
      required:
      - left
      - right
      - score
      properties:
        left:
          $ref: '#/components/schemas/KeyValues'
        right:
          $ref: '#/components/schemas/KeyValues'
        score:
          type: number
          format: double
    SelectSpec:
      oneOf:
      - type: string
      - $ref: '#/components/schemas/Selected'
      description: A column, `*`, `alias.*`, or a renamed or computed column.
    Selected:
      type: object
      properties:
        column:
          type:
          - string
          - 'null'
        expr:
          type:
          - string
          - 'null'
        as:
          type:
          - string
          - 'null'
      additionalProperties: false
    SendMode:
      type: string
      enum:
      - create
      - replace
      - append
      - recreate
    SendTo:
      type: object
      description: Where a result is written, beside being kept.
      required:
      - connection
      properties:
        connection:
          type: string
        table:
          type:
          - string
          - 'null'
        path:
          type:
          - string
          - 'null'
          description: A file, or with a closing `/` a folder of parts.
        mode:
          $ref: '#/components/schemas/SendMode'
      additionalProperties: false
    SideReport:
      type: object
      required:
      - rows
      - matched_rows
      - unmatched_rows
      - null_key_rows
      - distinct_keys
      - duplicate_keys
      - unmatched_sample
      properties:
        rows:
          type: integer
          format: int64
          minimum: 0
        matched_rows:
          type: integer
          format: int64
          minimum: 0
        unmatched_rows:
          type: integer
          format: int64
          minimum: 0
        null_key_rows:
          type: integer
          format: int64
          minimum: 0
        distinct_keys:
          type: integer
          format: int64
          minimum: 0
        duplicate_keys:
          type: integer
          format: int64
          description: Keys that more than one row has.
          minimum: 0
        unmatched_sample:
          type: array
          items:
            $ref: '#/components/schemas/KeyValues'
          description: The first 10 keys of unmatched rows.
    Status:
      type: string
      enum:
      - queued
      - running
      - succeeded
      - failed
      - cancelled
    Step:
      type: object
      description: One operator of a plan.
      required:
      - operator
      - estimated_rows
      properties:
        operator:
          type: string
          description: |-
            `scan`, `union`, `unnest`, `filter`, `join`, `match_by_rules`, `fuzzy_join`, `restore_order`, `group`,
            `window`, `distinct`, `sort`, `limit`, `offset` or `shared`.
        input:
          type:
          - string
          - 'null'
          description: The input that it reads, or those on the right side of its join.
        runtime_filters:
          type: array
          items:
            type: string
          description: |-
            Of a scan: the sides of joins by whose keys it may drop rows that would find no match, and `order_by` where
            it may drop those that sort past the `limit`.
        estimated_rows:
          type: integer
          format: int64
          description: The rows that it was expected to hand on.
          minimum: 0
        rows:
          type:
          - integer
          - 'null'
          format: int64
          description: 'In a job: the rows that it handed on.'
          minimum: 0
        seconds:
          type:
          - number
          - 'null'
          format: double
          description: 'In a job: its own part of the time that the job ran.'
    Strategy:
      type: string
      enum:
      - auto
      - broadcast
      - partitioned
      - sort_merge
    Suggestion:
      type: object
      required:
      - normalize
      - rows_gained
      - keys_merged
      - example
      properties:
        normalize:
          type: array
          items:
            $ref: '#/components/schemas/Normalize'
        rows_gained:
          type: integer
          format: int64
          description: Unmatched left rows that would match.
          minimum: 0
        keys_merged:
          type: integer
          format: int64
          description: Distinct right keys that would be folded into others.
          minimum: 0
        example:
          $ref: '#/components/schemas/Example'
    UnnestSpec:
      type: object
      description: A row for each element of a list, or for each piece of a text.
      required:
      - column
      - as
      properties:
        column:
          type: string
        as:
          type: string
          description: The name of the new last column.
        split:
          type:
          - string
          - 'null'
          description: Where a text is cut.
      additionalProperties: false
    View:
      type: object
      required:
      - name
      - etag
      - created_at
      - required_params
      - stale
      properties:
        name:
          type: string
        etag:
          type: string
          description: Every PUT changes it.
        created_at:
          type: string
          format: date-time
          description: The time of the last PUT.
        job:
          type:
          - object
          - 'null'
          description: As it was sent.
        required_params:
          type: array
          items:
            type: string
          description: The parameters that have no default.
        refresh:
          oneOf:
          - $ref: '#/components/schemas/Refresh'
          - type: 'null'
        last_job:
          type:
          - string
          - 'null'
          format: uuid
          description: The job of its latest refresh.
        stale:
          type: boolean
          description: Whether a refresh is due, has not ended or has failed, or an input or the dataset it replaced has changed since.
        next_run:
          type:
          - string
          - 'null'
          format: date-time
          description: When its schedule next starts a refresh.
        error:
          oneOf:
          - $ref: '#/components/schemas/Problem'
            description: 'Why it cannot be used: its entry cannot be read, or a view that it reads is gone.'
          - type: 'null'
    ViewCall:
      type: object
      properties:
        params:
          type: object
          description: Numbers, text and booleans. A text takes the type of the parameter's default.
          default: {}
          additionalProperties: {}
          propertyNames:
            type: string
        inputs:
          type: object
          description: Inputs in the place of those with these aliases. The view's `where` and `unnest` stay unless they are given.
          default: {}
          additionalProperties:
            $ref: '#/components/schemas/InputSpec'
          propertyNames:
            type: string
      additionalProperties: false
      example:
        params:
          least: 6
    ViewSpec:
      type: object
      required:
      - job
      properties:
        job:
          $ref: '#/components/schemas/JobSpec'
          description: Its `params` are defaults, and any other `$name` is required.
        refresh:
          oneOf:
          - $ref: '#/components/schemas/Refresh'
          - type: 'null'
      additionalProperties: false
      example:
        job:
          from: orders
          where: total >= $least
          params:
            least: 0
    Warning:
      type: object
      required:
      - code
      - message
      properties:
        code:
          $ref: '#/components/schemas/WarningCode'
        message:
          type: string
        column:
          type:
          - string
          - 'null'
        line:
          type:
          - integer
          - 'null'
          format: int64
          minimum: 0
    WarningCode:
      type: string
      enum:
      - header_guessed
      - rows_skipped
      - rows_rejected
      - short_rows
      - no_rows
      - other_sheets
      - null_markers
      - converted
      - ambiguous_values
      - mixed_type
      - missing_values
      - type_widened
      - key_types_differ
      - rows_multiplied
      - no_matches
      - slow_join
  securitySchemes:
    key:
      type: http
      scheme: bearer
security:
- {}
- key: []
