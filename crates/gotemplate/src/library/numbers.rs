//! Sprig's arithmetic, which takes anything for a number and what it cannot read for zero.

use super::MANY;
use crate::{Call, Function, List, Value, functions, limits::ITEM_BYTES, syntax};

pub const FUNCTIONS: &[Function] = functions! {
    "int" (1..=1) Shallow |call| Value::Int(whole(&call[0]));
    "int64" (1..=1) Shallow |call| whole(&call[0]);
    "float64" (1..=1) Shallow |call| float(&call[0]);
    "atoi" (1..=1) Shallow |call| Value::Int(call.text(0)?.parse().unwrap_or(0));
    "toDecimal" (1..=1) Deep |call| i64::from_str_radix(&call[0].to_string(), 8).unwrap_or(0);
    "add1" (1..=1) Shallow |call| whole(&call[0]).wrapping_add(1);
    "add" (0..=MANY) Shallow |call| wholes(call, i64::wrapping_add);
    "sub" (2..=2) Shallow |call| wholes(call, i64::wrapping_sub);
    "mul" (1..=MANY) Shallow |call| wholes(call, i64::wrapping_mul);
    "div" (2..=2) Shallow |call| whole(&call[0]).checked_div(whole(&call[1])).ok_or(BY_ZERO)?;
    "mod" (2..=2) Shallow |call| whole(&call[0]).checked_rem(whole(&call[1])).ok_or(BY_ZERO)?;
    "max biggest" (1..=MANY) Shallow |call| wholes(call, i64::max);
    "min" (1..=MANY) Shallow |call| wholes(call, i64::min);
    "maxf" (1..=MANY) Shallow |call| call.arguments.iter().map(float).fold(f64::NEG_INFINITY, f64::max);
    "minf" (1..=MANY) Shallow |call| call.arguments.iter().map(float).fold(f64::INFINITY, f64::min);
    "add1f" (1..=1) Shallow |call| decimals(&[call[0].clone(), Value::Int(1)], Decimal::add, |a, b| a + b)?;
    "addf" (0..=MANY) Shallow |call| decimals(call.arguments, Decimal::add, |a, b| a + b)?;
    "subf" (1..=MANY) Shallow |call| decimals(call.arguments, |a, b| a.add(Decimal(-b.0, b.1)), |a, b| a - b)?;
    "mulf" (1..=MANY) Shallow |call| decimals(call.arguments, |a, b| Some(Decimal(a.0.checked_mul(b.0)?, a.1.checked_add(b.1)?)), |a, b| a * b)?;
    "divf" (1..=MANY) Shallow |call| decimals(call.arguments, Decimal::divide, |a, b| a / b)?;
    "ceil" (1..=1) Shallow |call| float(&call[0]).ceil();
    "floor" (1..=1) Shallow |call| float(&call[0]).floor();
    "round" (2..=3) Shallow |call| {
        let scale = 10f64.powf(call.int(1)? as f64);
        let scaled = float(&call[0]) * scale;
        (if scaled.fract() >= call.arguments.get(2).map_or(0.5, float) { scaled.ceil() } else { scaled.floor() }) / scale
    };
    "until" (1..=1) Shallow |call| List::typed("[]int", steps(call, 0, call.int(0)?, call.int(0)?.signum())?);
    "untilStep" (3..=3) Shallow |call| List::typed("[]int", steps(call, call.int(0)?, call.int(1)?, call.int(2)?)?);
    "seq" (0..=MANY) Deep |call| sequence(call)?;
};

const BY_ZERO: &str = "division by zero";

pub fn whole(value: &Value) -> i64 {
    match value {
        Value::Int(number) | Value::Int64(number) => *number,
        Value::Float(number) => *number as i64,
        Value::Bool(flag) => (*flag).into(),
        Value::Text(text) => {
            let without_zeros = text.strip_suffix('0').and_then(|text| text.trim_end_matches('0').strip_suffix('.'));
            syntax::integer(without_zeros.unwrap_or(text)).unwrap_or(0)
        }
        _ => 0,
    }
}

fn float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::Text(text) => text.parse().unwrap_or(0.0),
        other => whole(other) as f64,
    }
}

fn wholes(call: &Call<'_, '_>, combine: fn(i64, i64) -> i64) -> i64 {
    call.arguments.iter().map(whole).reduce(combine).unwrap_or(0)
}

/// Digits and a power of ten. Sprig computes in decimal, so that 0.1 and 0.2 make 0.3.
#[derive(Clone, Copy)]
struct Decimal(i128, i32);

impl Decimal {
    const QUOTIENT_PLACES: i32 = 16;

    fn of(number: f64) -> Option<Self> {
        let text = format!("{number:e}");
        let (digits, exponent) = text.split_once('e')?;
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        Some(Self([whole, fraction].concat().parse().ok()?, exponent.parse::<i32>().ok()? - fraction.len() as i32))
    }

    fn float(self) -> f64 {
        format!("{}e{}", self.0, self.1).parse().unwrap_or(f64::NAN)
    }

    fn shifted(self, places: i32) -> Option<i128> {
        self.0.checked_mul(10i128.checked_pow(places.max(0) as u32)?)
    }

    fn add(self, other: Self) -> Option<Self> {
        let exponent = self.1.min(other.1);
        Some(Self(self.shifted(self.1 - exponent)?.checked_add(other.shifted(other.1 - exponent)?)?, exponent))
    }

    fn divide(self, other: Self) -> Option<Self> {
        let places = self.1 - other.1 + Self::QUOTIENT_PLACES;
        let (twice, divisor) = (self.shifted(places)?.checked_mul(2)?, other.shifted(-places)?);
        let halves = twice.checked_div(divisor)?;
        Some(Self((halves + halves.signum()) / 2, -Self::QUOTIENT_PLACES))
    }
}

/// Exact as far as 38 digits go, and in floats beyond.
fn decimals(
    values: &[Value],
    exact: fn(Decimal, Decimal) -> Option<Decimal>,
    rough: fn(f64, f64) -> f64,
) -> Result<f64, String> {
    let mut numbers = values.iter().map(float);
    let result = Decimal::of(numbers.next().unwrap_or(0.0)).and_then(|first| {
        numbers.try_fold(first, |so_far, next| {
            exact(so_far, Decimal::of(next)?)
                .filter(|result| result.1.abs() < 1000)
                .or_else(|| Decimal::of(rough(so_far.float(), next)))
        })
    });
    result.map(Decimal::float).ok_or_else(|| format!("{BY_ZERO}, or a number that is too large"))
}

fn steps(call: &Call<'_, '_>, start: i64, stop: i64, step: i64) -> Result<impl Iterator<Item = Value> + use<>, String> {
    let goes_there = step != 0 && (stop > start) == (step > 0);
    let count = if goes_there { stop.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
    call.allow(count as usize, ITEM_BYTES)?;
    Ok((0..count as i64).map(move |index| Value::Int(start.wrapping_add(index.wrapping_mul(step)))))
}

fn sequence(call: &mut Call<'_, '_>) -> Result<String, String> {
    let (start, step, end) = match call.each(0, Call::int)?[..] {
        [end] => (1, None, end),
        [start, end] => (start, None, end),
        [start, step, end] => (start, Some(step), end),
        _ => return Ok(String::new()),
    };
    let direction = if end < start { -1 } else { 1 };
    let numbers = Vec::from_iter(
        steps(call, start, end.saturating_add(direction), step.unwrap_or(direction))?.map(|number| number.to_string()),
    );
    call.step(numbers.len()).map(|()| numbers.join(" "))
}
