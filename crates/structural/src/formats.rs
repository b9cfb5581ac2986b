//! The string formats that Kubernetes checks. It ignores any other.

use std::net::{IpAddr, Ipv4Addr};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp, civil::Date};

use crate::{golang, names::NameRule};

pub fn admits(format: &str, text: &str) -> bool {
    match format.replace('-', "").as_str() {
        "bsonobjectid" => is_hex(text, 24),
        "byte" => !text.is_empty() && BASE64_STANDARD.decode(text).is_ok(),
        "cidr" => is_cidr(text),
        "creditcard" => is_card_number(text),
        "date" => date(text).is_some(),
        "datetime" => date_time(text).is_some(),
        "duration" => duration(text).is_some(),
        "email" => is_email(text),
        "hexcolor" => [3, 6].iter().any(|length| is_hex(text.strip_prefix('#').unwrap_or(text), *length)),
        "hostname" => is_hostname(text),
        "ipv4" => ip(text).is_some() && text.contains('.'),
        "ipv6" => ip(text).is_some() && text.contains(':'),
        "isbn" => is_isbn(text, 10) || is_isbn(text, 13),
        "isbn10" => is_isbn(text, 10),
        "isbn13" => is_isbn(text, 13),
        "k8slongname" => NameRule::Subdomain.faults(text).is_empty(),
        "k8sshortname" => NameRule::Label.faults(text).is_empty(),
        "mac" => is_mac(text),
        "rgbcolor" => is_rgb(text),
        "ssn" => text.split(['-', ' ']).map(|part| is_digits(part).then_some(part.len())).eq([3, 2, 4].map(Some)),
        "uri" => is_request_uri(text),
        "uuid" => is_uuid(text, None),
        "uuid3" => is_uuid(text, Some(b'3')),
        "uuid4" => is_uuid(text, Some(b'4')),
        "uuid5" => is_uuid(text, Some(b'5')),
        _ => true,
    }
}

pub fn date(text: &str) -> Option<Date> {
    Date::strptime("%Y-%m-%d", text).ok().filter(|_| text.len() == 10)
}

/// RFC 3339, which is stricter than what `jiff` reads.
pub fn date_time(text: &str) -> Option<Timestamp> {
    let (day, time) = text.split_once(['T', 't'])?;
    let has_offset = time.ends_with(['Z', 'z']) || time.bytes().nth_back(2) == Some(b':');
    let has_seconds = time.as_bytes().get(5) == Some(&b':');
    date(day).filter(|_| has_offset && has_seconds).and_then(|_| text.parse().ok())
}

/// Go's durations, and those in words such as `3 days`.
pub fn duration(text: &str) -> Option<SignedDuration> {
    golang::duration(text).or_else(|| {
        let span: jiff::Span = text.parse().ok()?;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()
    })
}

/// What Go's `ParseRequestURI` accepts: an absolute URI or an absolute path.
pub fn is_request_uri(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let before_query = text.split('?').next().unwrap_or_default();
    let escapes_are_whole = before_query.split('%').skip(1).all(|rest| rest.get(..2).is_some_and(|hex| is_hex(hex, 2)));
    let has_form = match before_query.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) {
        Some((_, rest)) => rest.strip_prefix("//").and_then(|rest| rest.split('/').next()).is_none_or(is_authority),
        None => text.starts_with('/') || text == "*",
    };
    has_form && escapes_are_whole && !text.contains(|c: char| c.is_ascii_control())
}

fn is_authority(authority: &str) -> bool {
    let host = authority.rsplit('@').next().unwrap_or_default();
    let port = host.rsplit(']').next().and_then(|rest| rest.rsplit_once(':')).map_or("", |(_, port)| port);
    is_digits(port) && !authority.contains([' ', '\\', '^', '`', '{', '|', '}', '#'])
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Kubernetes still takes leading zeros in IPv4 addresses.
fn ip(text: &str) -> Option<IpAddr> {
    text.parse().ok().or_else(|| {
        let octets = text.split('.').map(|octet| octet.parse().ok().filter(|_| is_digits(octet)));
        let octets: [u8; 4] = octets.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Ipv4Addr::from(octets).into())
    })
}

fn is_cidr(text: &str) -> bool {
    let parsed = text.split_once('/').filter(|(_, bits)| is_digits(bits));
    let parsed = parsed.and_then(|(address, bits)| Some((ip(address)?, bits.parse::<u8>().ok()?)));
    parsed.is_some_and(|(address, bits)| bits <= if address.is_ipv4() { 32 } else { 128 })
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        text.split(separator).all(|group| is_hex(group, width))
            && [12, 16, 40].contains(&(text.split(separator).count() * width))
    })
}

fn is_email(text: &str) -> bool {
    let address = text.strip_suffix('>').and_then(|named| named.rsplit_once('<')).map_or(text, |(_, address)| address);
    let is_atom = |atom: &str| !atom.is_empty() && !atom.contains(|c: char| c <= ' ' || "()<>[]:;@\\,\"".contains(c));
    let is_dotted = |part: &str| part.split('.').all(is_atom);
    address.trim().rsplit_once('@').is_some_and(|(user, domain)| {
        (is_dotted(user) || (user.len() > 2 && user.starts_with('"') && user.ends_with('"'))) && is_dotted(domain)
    })
}

fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_alphanumeric() || c == '-')
    };
    let ends_well = text.rsplit_once('.').is_none_or(|(_, top)| top.len() > 1 && top.chars().all(char::is_alphabetic));
    text.len() <= 255 && text.split('.').all(is_label) && ends_well
}

fn is_uuid(text: &str, version: Option<u8>) -> bool {
    let mut rest = text;
    for (index, width) in [8, 4, 4, 4, 12].into_iter().enumerate() {
        rest = rest.strip_prefix('-').filter(|_| index > 0).unwrap_or(rest);
        let Some((group, after)) = rest.split_at_checked(width).filter(|(group, _)| is_hex(group, width)) else {
            return false;
        };
        match (index, version, group.as_bytes()[0]) {
            (2, Some(version), first) if first != version => return false,
            (3, Some(b'4' | b'5'), first) if !b"89abAB".contains(&first) => return false,
            _ => rest = after,
        }
    }
    rest.is_empty()
}

fn is_rgb(text: &str) -> bool {
    let channels = text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')'));
    channels
        .is_some_and(|channels| channels.split(',').map(|channel| channel.trim().parse::<u8>().is_ok()).eq([true; 3]))
}

fn is_isbn(text: &str, length: usize) -> bool {
    let digit = |(index, c): (usize, char)| if (length, index, c) == (10, 9, 'X') { Some(10) } else { c.to_digit(10) };
    let digits: Option<Vec<_>> =
        text.chars().filter(|c| *c != '-' && !c.is_whitespace()).enumerate().map(digit).collect();
    digits.filter(|digits| digits.len() == length).is_some_and(|digits| match length {
        10 => digits.iter().zip(1..).map(|(digit, weight)| digit * weight).sum::<u32>() % 11 == 0,
        _ => digits.iter().zip([1, 3].iter().cycle()).map(|(digit, weight)| digit * weight).sum::<u32>() % 10 == 0,
    })
}

/// Luhn's check.
fn is_card_number(text: &str) -> bool {
    let digits: Vec<_> = text.chars().rev().filter_map(|c| c.to_digit(10)).collect();
    let weighted = digits.iter().zip([1, 2].iter().cycle()).map(|(digit, weight)| digit * weight);
    (13..=16).contains(&digits.len()) && weighted.map(|product| product / 10 + product % 10).sum::<u32>() % 10 == 0
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_format_takes_its_own_and_refuses_a_near_miss() {
        for (format, good, bad) in [
            ("byte", "aGk=", "aGk"),
            ("cidr", "10.0.0.0/8", "10.0.0.0/33"),
            ("creditcard", "4111 1111 1111 1111", "4111 1111 1111 1112"),
            ("date", "2024-02-29", "2023-02-29"),
            ("date-time", "2024-02-29T10:00:00.5+01:00", "2024-02-29T10:00Z"),
            ("duration", "3 days", "3"),
            ("email", "Ops <ops@example.com>", "ops.example.com"),
            ("hexcolor", "#fa0", "#fa"),
            ("hostname", "db-1.example.com", "-db.example.com"),
            ("ipv4", "010.0.0.1", "::1"),
            ("ipv6", "::1", "10.0.0.1"),
            ("isbn", "978-0321751041", "0321751044"),
            ("mac", "00:00:5e:00:53:01", "00:00:5e:00:53"),
            ("rgbcolor", "rgb(0, 12,255)", "rgb(0,12,256)"),
            ("ssn", "111-11-1111", "111-111-111"),
            ("uri", "https://example.com:8443/a?b", "example.com/a"),
            ("uuid4", "a8098c1a-f86e-41da-bd1a-00112444be1e", "a8098c1a-f86e-11da-bd1a-00112444be1e"),
        ] {
            assert!(super::admits(format, good), "{format} refused {good}");
            assert!(!super::admits(format, bad), "{format} took {bad}");
        }
    }
}
