//! function-cel-filter: drops the desired resources whose condition is false.

use elevon_structural::Predicate;
use regex::Regex;

use crate::{Request, Response, builtin::Function, expression::Variables, input::Field};

#[derive(Debug)]
pub struct CelFilter(Vec<(Regex, Predicate)>);

impl CelFilter {
    pub fn read(input: &Field<'_>) -> Self {
        Self(input.only(&["filters"]).get("filters").each(|filter| {
            let name = filter.only(&["name", "expression"]).required("name");
            let name = name.and_then(|name| name.regex_as(|pattern| format!("^{pattern}$")));
            let expression = filter.required("expression")?.predicate();
            name.zip(expression)
        }))
    }
}

impl Function for CelFilter {
    fn run(&self, request: &Request, response: &mut Response) -> Result<(), String> {
        let variables = Variables::of(request);
        for (index, (names, condition)) in self.0.iter().enumerate() {
            if !variables.satisfy(condition).map_err(|cause| format!("filters[{index}].expression: {cause}"))? {
                response.desired.resources.retain(|name, _| !names.is_match(name));
            }
        }
        Ok(())
    }
}
