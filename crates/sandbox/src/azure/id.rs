use std::fmt;

/// A path in Resource Manager. It is made of pairs: a collection and a name, or `providers` and a namespace.
#[derive(Clone, Debug)]
pub struct Id(Vec<String>);

impl Id {
    pub fn parse(path: &str) -> Self {
        Self(path.split('/').filter(|segment| !segment.is_empty()).map(Into::into).collect())
    }

    /// The same for every spelling of the path.
    pub fn key(&self) -> String {
        self.to_string().to_lowercase()
    }

    /// The last segment.
    pub fn name(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    /// Whether it names a list or an action, rather than a resource.
    pub fn is_collection(&self) -> bool {
        self.0.len() % 2 == 1
    }

    pub fn subscription(&self) -> Option<&str> {
        self.name_in("subscriptions")
    }

    pub fn group(&self) -> Option<&str> {
        self.name_in("resourceGroups")
    }

    /// Such as `Microsoft.Network/virtualNetworks/subnets`.
    pub fn resource_type(&self) -> String {
        let pairs: Vec<_> = self.0.chunks(2).collect();
        let provider = pairs.iter().rposition(|pair| is_provider(pair));
        let namespace = provider.map_or("Microsoft.Resources", |position| &pairs[position][1]);
        let collections = pairs.iter().skip(provider.unwrap_or(0) + 1).map(|pair| pair[0].as_str());
        std::iter::once(namespace).chain(collections).collect::<Vec<_>>().join("/")
    }

    /// The resource that holds this resource, list or action, unless that is a subscription or the tenant.
    pub fn parent(&self) -> Option<Self> {
        let mut pairs: Vec<_> = self.0.chunks(2).collect();
        pairs.pop();
        pairs.pop_if(|pair| is_provider(pair));
        (pairs.len() > 1).then(|| Self(pairs.concat()))
    }

    pub fn child(&self, collection: &str, name: &str) -> Self {
        Self::parse(&format!("{self}/{collection}/{name}"))
    }

    fn name_in(&self, collection: &str) -> Option<&str> {
        self.0.chunks_exact(2).take(2).find(|pair| pair[0].eq_ignore_ascii_case(collection)).map(|pair| &*pair[1])
    }
}

fn is_provider(pair: &[String]) -> bool {
    pair.len() == 2 && pair[0].eq_ignore_ascii_case("providers")
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|segment| write!(f, "/{segment}"))
    }
}
