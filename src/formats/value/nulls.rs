//! What programs write where they have no value.

/// As Excel and LibreOffice write them in the languages whose months are read, without the marks around them.
const SPREADSHEET_ERRORS: &str = "N/A REF! DIV/0! VALUE! NAME? NUM! NULL! SPILL! CALC! ERROR! NV WERT! BEZUG! ZAHL! \
    VALEUR! NOM? NOMBRE! NOMBRE? N/D VALOR! NOME? NÚM! VALORE! RIF! N/B WAARDE! VERW! NAAM? DEEL/0! GETAL!";

/// Whether a cell is a spreadsheet's error, which is null among text too.
pub fn is_error(cell: &[u8]) -> bool {
    let Some(name) = cell.strip_prefix(b"#") else {
        return false;
    };
    let name = (name.strip_prefix("¡".as_bytes()).or(name.strip_prefix("¿".as_bytes()))).unwrap_or(name);
    SPREADSHEET_ERRORS.split(' ').any(|error| error.as_bytes() == name)
}

/// Whether a cell is null as SQL clients write it. Among text it may be a word.
pub fn is_word(cell: &[u8]) -> bool {
    matches!(cell, b"NULL" | b"null")
}

/// Whether a cell is null among numbers, dates or booleans. Among text, `NA` is Namibia.
pub fn is_marker(cell: &[u8]) -> bool {
    matches!(cell, b"NA" | b"N/A" | b"n/a" | b"\\N" | b"") || is_word(cell) || is_error(cell)
}
