#!/usr/bin/env bash
# Lines of id::Title (1995)::Tag|Tag to films.avro, with a given schema.
# shellcheck source=examples/local.sh
source "$(dirname "$0")/../local.sh"
serve

upload films.dat 'film_lines?delimiter=::&columns=id,title,tags'
job=$(submit <<'JOB'
{"from": "film_lines",
 "select": [
   {"expr": "regexp_replace(title, ' \\(\\d{4}\\)$', '')", "as": "name"},
   {"expr": "CAST(regexp_match(title, '\\((\\d{4})\\)$')[1] AS integer)", "as": "year"},
   {"expr": "string_to_array(tags, '|')", "as": "tags"}],
 "output": {"format": "avro", "avro_schema": {"type": "record", "name": "Film", "fields": [
   {"name": "name", "type": "string"},
   {"name": "year", "type": "int"},
   {"name": "tags", "type": {"type": "array", "items": "string"}}]}}}
JOB
)
keep "jobs/$job/result" films.avro

# To show what the file holds, read it back.
upload "$caller/films.avro" films
api 'datasets/films/content?format=jsonl'
