//! Finding the overloads that fit a call, in `signatures.txt`.

use super::types::Ty;

/// The parameters and the result of each overload of a function. A method's name starts with a dot.
fn overloads(function: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("signatures.txt").lines().filter_map(move |line| {
        let (names, signature) = line.split_once(" :").filter(|_| !line.starts_with('#'))?;
        signature.split_once(" -> ").filter(|_| names.split(' ').any(|name| name == function))
    })
}

pub fn exists(function: &str) -> bool {
    overloads(function).next().is_some()
}

/// The type of the result, if any overload takes these arguments.
pub fn result<'s>(function: &str, arguments: &[Ty<'s>]) -> Option<Ty<'s>> {
    let fitting = overloads(function).filter_map(|(parameters, result)| {
        let parameters: Vec<_> = parameters.split_whitespace().collect();
        let mut bound = Bindings([Ty::scalar("_"), Ty::scalar("_")]);
        let fits = parameters.len() == arguments.len()
            && parameters
                .iter()
                .zip(arguments)
                .all(|(choices, argument)| choices.split('|').any(|one| bound.fit(one, argument)));
        fits.then(|| bound.fill(result))
    });
    fitting.reduce(|one, other| one.join(&other).unwrap_or_else(|| Ty::scalar("dyn")))
}

/// What `A` and `B` stand for.
struct Bindings<'s>([Ty<'s>; 2]);

impl<'s> Bindings<'s> {
    fn fit(&mut self, pattern: &'static str, argument: &Ty<'s>) -> bool {
        let (name, params) = split(pattern);
        match variable(name) {
            Some(slot) => self.0[slot].join(argument).map(|joined| self.0[slot] = joined).is_some(),
            None if name == "dyn" => true,
            None => {
                (name == argument.name || argument.is_unknown())
                    && params.enumerate().all(|(index, param)| self.fit(param, &argument.param(index)))
            }
        }
    }

    fn fill(&self, pattern: &'static str) -> Ty<'s> {
        let (name, params) = split(pattern);
        variable(name).map_or_else(
            || Ty::new(name, params.map(|param| self.fill(param)).collect(), 1),
            |slot| self.0[slot].clone(),
        )
    }
}

fn variable(name: &str) -> Option<usize> {
    ["A", "B"].iter().position(|variable| *variable == name)
}

/// `map<A,list<B>>` gives `map`, then `A` and `list<B>`.
fn split(pattern: &'static str) -> (&'static str, impl Iterator<Item = &'static str>) {
    let (name, params) = pattern.strip_suffix('>').and_then(|open| open.split_once('<')).unwrap_or((pattern, ""));
    (name, params.splitn(if name == "map" { 2 } else { 1 }, ',').filter(|param| !param.is_empty()))
}
