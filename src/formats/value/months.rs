//! The names of months and weekdays in English, German, French, Spanish, Portuguese, Italian and Dutch.

/// Each month's names, in lower case. No start of three letters or more is that of two months, but for `jui`.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero janeiro gennaio januari",
    "february februar février fevrier febrero fevereiro febbraio februari",
    "march märz maerz marz mrz mars marzo março marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august août aout agosto augustus",
    "september septembre septiembre setiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dezembro dicembre",
];
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday montag dienstag mittwoch donnerstag \
    freitag samstag sonntag lundi mardi mercredi jeudi vendredi samedi dimanche lunes martes miércoles jueves viernes \
    sábado domingo lunedì martedì mercoledì giovedì venerdì sabato domenica maandag dinsdag woensdag donderdag vrijdag \
    zaterdag zondag";
/// `Sept` and `févr` are as long as short forms get.
const SHORT_FORMS: std::ops::RangeInclusive<usize> = 3..=5;
const LONGEST_BYTES: usize = 12;

fn is_among(word: &str, names: &str) -> bool {
    let is_short_form = SHORT_FORMS.contains(&word.chars().count());
    names
        .split(' ')
        .any(|name| name == word || is_short_form && name.starts_with(word))
}

fn lower_case(word: &str) -> Option<String> {
    (word.len() <= LONGEST_BYTES && word.starts_with(char::is_alphabetic)).then(|| word.to_lowercase())
}

/// From 1.
pub fn by_name(word: &str) -> Option<u32> {
    let word = lower_case(word)?;
    let mut months = (1..).zip(MONTHS).filter(|(_, names)| is_among(&word, names));
    let (month, _) = months.next()?;
    months.next().is_none().then_some(month)
}

pub fn is_weekday(word: &str) -> bool {
    lower_case(word).is_some_and(|word| is_among(&word, WEEKDAYS))
}
