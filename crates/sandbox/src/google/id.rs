use std::fmt;

/// The service, then collections and names in turn. Compute's `global` has no name after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Id(Vec<String>);

impl Id {
    pub fn parse(id: &str) -> Self {
        let segments: Vec<String> = id.split('/').filter(|it| !it.is_empty()).map(Into::into).collect();
        Self(if segments.is_empty() { vec![String::new()] } else { segments })
    }

    pub fn project_named(project: &str) -> Self {
        Self::parse(&format!("cloudresourcemanager/projects/{project}"))
    }

    pub fn service(&self) -> &str {
        &self.0[0]
    }

    /// As Google writes a resource's name: all but the service.
    pub fn path(&self) -> String {
        self.0[1..].join("/")
    }

    pub fn name(&self) -> &str {
        &self.0[self.0.len() - 1]
    }

    fn steps(&self) -> Vec<&str> {
        self.0[1..].iter().map(String::as_str).filter(|it| self.service() != "compute" || *it != "global").collect()
    }

    pub fn is_collection(&self) -> bool {
        self.steps().len() % 2 == 1
    }

    /// The service, and the collection that this is or is in.
    pub fn kind(&self) -> (&str, &str) {
        (self.service(), self.steps().into_iter().step_by(2).next_back().unwrap_or_default())
    }

    /// The name that follows a collection, as in `named("projects")`.
    pub fn named(&self, collection: &str) -> Option<&str> {
        self.steps().chunks_exact(2).find(|pair| pair[0] == collection).map(|pair| pair[1])
    }

    #[must_use]
    pub fn with_project(mut self, project: &str) -> Self {
        if self.named("projects").is_some() && self.0[1] == "projects" {
            self.0[2] = project.into();
        }
        self
    }

    pub fn child(&self, segment: &str) -> Self {
        Self([&self.0[..], &[segment.into()]].concat())
    }

    /// Without its last segment.
    pub fn up(&self) -> Self {
        Self(self.0[..self.0.len().max(2) - 1].to_vec())
    }

    /// The resource that must exist for this one to. Places and organisations always do.
    pub fn parent(&self) -> Option<Self> {
        let parent = if self.is_collection() { self.up() } else { self.up().up() };
        match parent.kind() {
            _ if parent.service() == "compute" && parent.name() == "global" => parent.up().child("_").parent(),
            (_, "" | "organizations" | "billingAccounts" | "services") => None,
            (_, "locations" | "regions" | "zones") => parent.parent(),
            (_, "projects" | "folders") => Some(Self::parse(&format!("cloudresourcemanager/{}", parent.path()))),
            _ => Some(parent),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::Id;

    #[test]
    fn a_parent_is_the_nearest_thing_that_can_be_missing() {
        let project = Some("cloudresourcemanager/projects/p");
        for (id, parent) in [
            ("compute/projects/p/global/networks/n", project),
            ("compute/projects/p/regions/r/subnetworks", project),
            ("gkehub/projects/p/locations/global/features/f", project),
            ("sqladmin/projects/p/instances/i/databases/d", Some("sqladmin/projects/p/instances/i")),
            ("logging/organizations/1/sinks/s", None),
            ("cloudresourcemanager/projects/p", None),
            ("storage/b/photos", None),
            ("", None),
        ] {
            assert_eq!(Id::parse(id).parent(), parent.map(Id::parse), "{id}");
        }
    }
}
