//! Go's layouts of time, which show how 2006-01-02 15:04:05 would look.

use jiff::{
    Zoned,
    fmt::strtime,
    tz::{Offset, TimeZone},
};

/// With each, how to write it and how to read it. A longer one comes before any that it starts with.
const PARTS: [(&str, &str, &str); 27] = [
    ("January", "%B", "%B"),
    ("Jan", "%b", "%b"),
    ("Monday", "%A", "%A"),
    ("Mon", "%a", "%a"),
    ("MST", "%Z", "UTC"),
    ("2006", "%Y", "%Y"),
    ("_2006", "_%Y", "_%Y"),
    ("002", "%j", "%j"),
    ("01", "%m", "%m"),
    ("02", "%d", "%d"),
    ("03", "%I", "%I"),
    ("04", "%M", "%M"),
    ("05", "%S", "%S%.f"),
    ("06", "%y", "%y"),
    ("15", "%H", "%H"),
    ("_2", "%e", "%e"),
    ("1", "%-m", "%m"),
    ("2", "%-d", "%d"),
    ("3", "%-I", "%I"),
    ("4", "%-M", "%M"),
    ("5", "%-S", "%S%.f"),
    ("PM", "%p", "%p"),
    ("pm", "%P", "%p"),
    ("-07:00:00", "%::z", "%::z"),
    ("-07:00", "%:z", "%:z"),
    ("-0700", "%z", "%z"),
    ("-07", "%:::z", "%:::z"),
];

/// `is_utc` makes `Z07:00` and its like stand for a `Z`.
fn translate(mut layout: &str, is_reading: bool, is_utc: bool) -> String {
    let mut out = String::new();
    while let Some(first) = layout.chars().next() {
        let rest = &layout[first.len_utf8()..];
        let digit = rest.chars().next().filter(|digit| first == '.' && matches!(digit, '0' | '9'));
        let after_fraction = digit
            .map(|digit| rest.trim_start_matches(digit))
            .filter(|after| !after.starts_with(|c: char| c.is_ascii_digit()));
        let part = PARTS.iter().find(|(part, ..)| {
            let is_word = matches!(*part, "Jan" | "Mon")
                && layout.get(3..).is_some_and(|after| after.starts_with(char::is_lowercase));
            !is_word
                && (layout.starts_with(part)
                    || (first == 'Z' && part.strip_prefix('-').is_some_and(|offset| rest.starts_with(offset))))
        });
        layout = match (after_fraction, part) {
            (Some(after), _) => {
                let places = (rest.len() - after.len()).min(9);
                out.extend(
                    (!is_reading).then(|| if digit == Some('0') { format!("%.{places}f") } else { "%.f".into() }),
                );
                after
            }
            (_, Some((part, writing, reading))) => {
                out.push_str(if first == 'Z' && is_utc {
                    "Z"
                } else if is_reading {
                    reading
                } else {
                    writing
                });
                &layout[part.len()..]
            }
            _ => {
                out.extend((first == '%').then_some('%').into_iter().chain([first]));
                rest
            }
        };
    }
    out
}

pub fn format(layout: &str, time: &Zoned) -> Result<String, String> {
    strtime::format(translate(layout, false, time.offset() == Offset::UTC), time).map_err(|error| error.to_string())
}

pub fn parse(layout: &str, text: &str) -> Option<Zoned> {
    let mut parts =
        [true, false].into_iter().find_map(|is_utc| strtime::parse(translate(layout, true, is_utc), text).ok())?;
    parts.set_weekday(None);
    if parts.day_of_year().is_none() {
        parts.set_year(parts.year().or(Some(0))).ok()?;
        parts.set_month(parts.month().or(Some(1))).ok()?;
        parts.set_day(parts.day().or(Some(1))).ok()?;
    }
    parts.to_datetime().ok()?.to_zoned(parts.offset().map_or(TimeZone::UTC, TimeZone::fixed)).ok()
}
