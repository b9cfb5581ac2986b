//! What a call can cost at worst, by Kubernetes' formulas. Where Kubernetes gives up on a size and so refuses the rule,
//! this still finds a bound.

use super::types::Ty;

/// Returns the cost of the call itself, and sets the size of its result.
pub fn of_call(function: &str, arguments: &[Ty<'_>], count: Option<u64>, result: &mut Ty<'_>) -> u64 {
    let size = |index: usize| arguments.get(index).map_or(0, |argument| argument.size);
    let (first, second) = (size(0), size(1));
    let first_type = arguments.first().map_or("", |argument| argument.name);
    let item = arguments.first().map_or(0, |argument| argument.param(0).size);
    let scan = |size: u64| size.div_ceil(10);
    let search = scan(first.saturating_add(1)).saturating_mul(second.div_ceil(4));
    let joined = first.saturating_mul(item.saturating_add(second));
    let sum = first.saturating_add(second);

    let (cost, result_size) = match (function.trim_start_matches('.'), first_type) {
        ("_&&_" | "_||_" | "_?_:_", _) => return 0,
        ("_[_]" | "_[?_]" | "value" | "orValue" | "or" | "first" | "last" | "optional.of", _) => return 1,
        ("_==_" | "_!=_" | "_<_" | "_<=_" | "_>_" | "_>=_", _) => (scan(first.min(second)), 1),
        ("_+_", "list") => (1, sum),
        ("_+_", "string" | "bytes" | "dyn") => (scan(sum), sum),
        ("@in", _) if arguments[1].name == "list" => (second, 1),
        ("startsWith" | "endsWith" | "containsIP" | "containsCIDR", _) => (scan(second), 1),
        ("contains", _) => (scan(first).saturating_mul(scan(second)), 1),
        ("matches", _) => (search, 1),
        ("find" | "findAll", _) => (search, first),
        ("validate", _) => (scan(second).saturating_mul(32), 1),
        ("isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf", "list") => {
            return first.saturating_mul(if item > 1 { 1 + scan(item) } else { 1 });
        }
        ("lowerAscii" | "upperAscii" | "substring" | "trim" | "strings.quote" | "url" | "bytes", _) => {
            (scan(first), first)
        }
        ("indexOf" | "lastIndexOf" | "ip" | "cidr" | "isIP" | "isCIDR" | "ip.isCanonical", _)
        | ("quantity" | "isQuantity" | "semver" | "isSemver", _) => (scan(first), 1),
        ("replace", _) => (first.div_ceil(5), first.saturating_mul(size(2).div_ceil(second.max(1)).max(1))),
        ("split", _) => (first.div_ceil(5), count.unwrap_or(first)),
        ("join", _) => (scan(joined), joined),
        ("format", _) => (scan(first), first.saturating_add(second.saturating_mul(arguments[1].param(0).size.max(32)))),
        ("sets.contains" | "sets.intersects" | "sets.equivalent", _) => (first.saturating_mul(second), 1),
        ("string", _) => (1, first.max(32)),
        _ if matches!(result.name, "string" | "list" | "map" | "dyn") => (1, first),
        _ => (1, 1),
    };
    result.size = result_size;
    cost
}
