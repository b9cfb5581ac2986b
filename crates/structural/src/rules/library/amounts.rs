//! Quantities such as `500Mi`, and semantic versions.

use cel::{
    DeclarationError, Env, ExecutionError,
    common::types::{CelBool, CelDouble, CelInt, CelString},
};
use semver::{BuildMetadata, Version};

use super::{declare, failure, opaque};

const ONE: i128 = 1_000_000_000;

/// In billionths.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Quantity(i128);
opaque!(Quantity, "kubernetes.Quantity");

/// Without build metadata, which does not count in comparisons.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Semver(Version);
opaque!(Semver, "kubernetes.Semver");

pub fn register(env: &mut Env) -> Result<(), DeclarationError> {
    declare!(env, add_overload {
        "quantity"(text: CelString) -> Quantity = Quantity::parse(text).ok_or_else(not_a_quantity)?;
        "isQuantity"(text: CelString) -> CelBool = Quantity::parse(text).is_some();
        "sign"(amount: Quantity) -> CelInt = amount.0.signum() as i64;
        "semver"(text: CelString) -> Semver = Semver::parse(text, false)?;
        "semver"(text: CelString, loose: CelBool) -> Semver = Semver::parse(text, **loose)?;
        "isSemver"(text: CelString) -> CelBool = Semver::parse(text, false).is_ok();
        "isSemver"(text: CelString, loose: CelBool) -> CelBool = Semver::parse(text, **loose).is_ok();
    });
    declare!(env, add_member_overload {
        "sign"(amount: Quantity) -> CelInt = amount.0.signum() as i64;
        "isInteger"(amount: Quantity) -> CelBool = amount.integer().is_some();
        "asInteger"(amount: Quantity) -> CelInt = amount.integer().ok_or_else(|| failure("cannot convert value to integer"))?;
        "asApproximateFloat"(amount: Quantity) -> CelDouble = amount.0 as f64 / ONE as f64;
        "add"(a: Quantity, b: Quantity) -> Quantity = Quantity(a.0.saturating_add(b.0));
        "sub"(a: Quantity, b: Quantity) -> Quantity = Quantity(a.0.saturating_sub(b.0));
        "add"(a: Quantity, b: CelInt) -> Quantity = Quantity(a.0.saturating_add(i128::from(**b) * ONE));
        "sub"(a: Quantity, b: CelInt) -> Quantity = Quantity(a.0.saturating_sub(i128::from(**b) * ONE));
        "isGreaterThan"(a: Quantity, b: Quantity) -> CelBool = a > b;
        "isLessThan"(a: Quantity, b: Quantity) -> CelBool = a < b;
        "compareTo"(a: Quantity, b: Quantity) -> CelInt = a.cmp(b) as i64;
        "isGreaterThan"(a: Semver, b: Semver) -> CelBool = a > b;
        "isLessThan"(a: Semver, b: Semver) -> CelBool = a < b;
        "compareTo"(a: Semver, b: Semver) -> CelInt = a.cmp(b) as i64;
        "major"(version: Semver) -> CelInt = version.0.major as i64;
        "minor"(version: Semver) -> CelInt = version.0.minor as i64;
        "patch"(version: Semver) -> CelInt = version.0.patch as i64;
    });
    Ok(())
}

/// A quantity such as `500Mi` or `250m`, as the nearest float.
pub fn parse_quantity(text: &str) -> Option<f64> {
    Quantity::parse(text).map(|amount| amount.0 as f64 / ONE as f64)
}

fn not_a_quantity() -> ExecutionError {
    failure("quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'")
}

impl Quantity {
    /// Rounds away from zero to a billionth, and saturates.
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = [whole, fraction].concat().parse().ok()?;
        let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|place| place as i32);
        let (twos, tens) = match (
            place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
            place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]),
        ) {
            (Some(place), _) => (10 * (place + 1), 0),
            (_, Some(place)) => (0, 3 * (place - 3)),
            _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
        };
        let tens = tens + 9 - i32::try_from(fraction.len()).ok()?;
        let (digits, scale) = (digits.saturating_mul(1 << twos), 10u128.saturating_pow(tens.unsigned_abs()));
        let billionths = if tens < 0 { digits.div_ceil(scale) } else { digits.saturating_mul(scale) };
        let billionths = i128::try_from(billionths).unwrap_or(i128::MAX);
        Some(Self(if text.starts_with('-') { -billionths } else { billionths }))
    }

    fn integer(&self) -> Option<i64> {
        (self.0 / ONE).try_into().ok().filter(|_| self.0 % ONE == 0)
    }
}

impl Semver {
    /// A loose version may start with `v`, have leading zeros, and lack its minor and patch numbers.
    fn parse(text: &str, is_loose: bool) -> Result<Self, ExecutionError> {
        let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').collect();
        parts.resize(3, "0");
        for part in &mut parts {
            while let Some(rest) = part.strip_prefix('0').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
            {
                *part = rest;
            }
        }
        let version = if is_loose { Version::parse(&parts.join(".")) } else { Version::parse(text) };
        Ok(Self(Version { build: BuildMetadata::EMPTY, ..version.map_err(failure)? }))
    }
}
