//! What stands beside a number: a currency, a percent sign, a measure, or the side of a ledger.

const CURRENCY_SIGNS: &str = "$€£¥₹₩₽₺₪₫₴₦₱฿¢¤";
/// These may stand before a number too. Any other word there makes a code of it, as in `INV 12`.
const CURRENCIES: &str = "USD EUR GBP CHF JPY CNY RMB CAD AUD NZD SEK NOK DKK ISK PLN CZK HUF RON BGN TRY RUB UAH INR \
    BRL MXN ARS CLP COP PEN ZAR NGN KES EGP AED SAR ILS HKD SGD TWD KRW THB IDR MYR PHP VND kr kr. Kr Kr. zł Kč Ft Fr. \
    Rs Rs. Rp";
const MEASURES: &str = "% ‰ mg g kg t lb lbs oz mm cm m km mi ft in ml cl l L m2 m² m3 m³ ha °C °F ° W kW kWh MWh KB \
    kB MB GB TB KiB MiB GiB ms s sec min h hr hrs hour hours day days week weeks month months year years";
/// These may multiply a number, or be a part of a code.
const MULTIPLES: &str = "k K M bn";
const LEDGER_SIDES: [&str; 2] = ["DR", "CR"];
const LONGEST_BYTES: usize = 12;

fn is_in(list: &str, unit: &str) -> bool {
    list.split(' ').any(|known| known == unit)
}

/// Also `US$` and `R$`.
pub fn is_currency(unit: &str) -> bool {
    let sign = unit.trim_start_matches(|c: char| c.is_ascii_uppercase());
    let is_sign = sign.chars().count() == 1 && CURRENCY_SIGNS.contains(sign) && unit.len() - sign.len() <= 3;
    is_sign || is_in(CURRENCIES, unit)
}

/// Whether amounts in it are written with a decimal point.
pub fn has_decimal_point(unit: &str) -> bool {
    is_in("$ US$ £ ¥ ₹ USD GBP JPY INR", unit)
}

/// Whether numbers in it and in others like it may be meant as they stand. Those in `kB` and `MB` never are.
pub fn is_of_amounts(unit: &str) -> bool {
    is_currency(unit) || is_ledger_side(unit) || unit == "%"
}

/// Whether the number beside it is the amount, once the user has said that the column has numbers.
pub fn may_be_dropped(unit: &str) -> bool {
    is_known(unit) && !is_in(MULTIPLES, unit)
}

/// Whether the number beside it may be another amount than it says.
pub fn changes_the_amount(unit: &str) -> bool {
    is_ledger_side(unit) || is_in(MULTIPLES, unit)
}

pub fn is_debit(unit: &str) -> bool {
    unit.eq_ignore_ascii_case(LEDGER_SIDES[0])
}

pub fn is_ledger_side(unit: &str) -> bool {
    LEDGER_SIDES.iter().any(|side| side.eq_ignore_ascii_case(unit))
}

/// Whether it is a unit wherever it stands. Another word is one only where all of a column has it.
pub fn is_known(unit: &str) -> bool {
    is_currency(unit) || is_in(MEASURES, unit) || changes_the_amount(unit)
}

/// Whether it can follow a number. `5 boxes` has a unit, but `5B` is a seat.
pub fn may_follow(unit: &str, is_after_space: bool) -> bool {
    let is_word = || unit.len() <= LONGEST_BYTES && unit.chars().all(char::is_lowercase);
    is_known(unit) || is_after_space && is_word()
}
