//! Kubernetes' methods of lists.

use std::cmp::Ordering;

use cel::{
    DeclarationError, Env, ExecutionError,
    common::{
        functions::Function,
        types::{CelBool, CelInt, CelList, CelOptional, DYN_TYPE, LIST_TYPE},
        value::{CowVal, Val},
    },
};

use super::failure;
use crate::rules::values::Boxed;

type Answer<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub fn register(env: &mut Env) -> Result<(), DeclarationError> {
    let methods: [(&str, usize, Function); 9] = [
        ("isSorted", 0, |arguments| is_sorted(items(&arguments))),
        ("sum", 0, |arguments| sum(items(&arguments))),
        ("min", 0, |arguments| extreme(items(&arguments), "min", Ordering::Less)),
        ("max", 0, |arguments| extreme(items(&arguments), "max", Ordering::Greater)),
        ("first", 0, |arguments| Ok(CowVal::owned(CelOptional::from(items(&arguments).first().cloned())))),
        ("last", 0, |arguments| Ok(CowVal::owned(CelOptional::from(items(&arguments).last().cloned())))),
        ("unwrapOpt", 0, present),
        ("indexOf", 1, |arguments| index(items(&arguments).iter().position(|item| item.equals(&*arguments[1])))),
        ("lastIndexOf", 1, |arguments| index(items(&arguments).iter().rposition(|item| item.equals(&*arguments[1])))),
    ];
    env.add_overload("optional.unwrap", "optional.unwrap", vec![LIST_TYPE], present)?;
    methods.into_iter().try_for_each(|(name, arity, method)| {
        env.add_member_overload(
            name,
            &format!("list.{name}"),
            LIST_TYPE,
            (0..arity).map(|_| DYN_TYPE).collect::<Vec<_>>(),
            method,
        )
    })
}

fn items<'a, 'v>(arguments: &'a [CowVal<'_, 'v>]) -> &'a [Boxed<'v>] {
    arguments.first().and_then(|list| list.downcast_ref::<CelList>()).map_or(&[], CelList::inner)
}

fn present<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Answer<'b, 'v> {
    let values = items(&arguments)
        .iter()
        .filter_map(|item| Some(item.downcast_ref::<CelOptional>()?.option()?.clone_as_boxed()));
    Ok(CowVal::owned(CelList::from(values.collect::<Vec<_>>())))
}

fn compare(a: &dyn Val, b: &dyn Val) -> Result<Ordering, ExecutionError> {
    a.as_comparer().ok_or_else(|| failure("the items of the list have no order"))?.compare(b)
}

fn is_sorted<'b, 'v>(items: &[Boxed<'v>]) -> Answer<'b, 'v> {
    let sorted = items
        .windows(2)
        .try_fold(true, |sorted, pair| compare(&*pair[0], &*pair[1]).map(|order| sorted && order.is_le()));
    Ok(CowVal::owned(CelBool::from(sorted?)))
}

fn sum<'b, 'v>(items: &[Boxed<'v>]) -> Answer<'b, 'v> {
    let Some((first, rest)) = items.split_first() else { return Ok(CowVal::owned(CelInt::from(0))) };
    let add = |total: Boxed<'v>, item: &Boxed<'v>| {
        Ok(total.as_adder().ok_or_else(|| failure("the items of the list cannot be added"))?.add(&**item)?.into_owned())
    };
    rest.iter().try_fold(first.clone(), add).map(CowVal::Owned)
}

fn extreme<'b, 'v>(items: &[Boxed<'v>], name: &str, better: Ordering) -> Answer<'b, 'v> {
    let mut best = items.first().ok_or_else(|| failure(format!("{name} called on empty list")))?;
    for item in items {
        if compare(&**item, &**best)? == better {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone()))
}

fn index<'b, 'v>(position: Option<usize>) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(position.map_or(-1, |position| position as i64))))
}
