//! Kubernetes' rules for names, label keys and label values. Each returns its complaints, so none means valid.

const LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const QUALIFIED: &str = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]";
const ENDS: &str = "and must start and end with an alphanumeric character";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameRule {
    /// Most kinds, and every custom resource.
    Subdomain,
    /// Namespaces.
    Label,
    /// A label that starts with a letter: plurals, versions and kinds.
    Dns1035Label,
    /// The RBAC kinds.
    PathSegment,
}

impl NameRule {
    pub fn faults(self, name: &str) -> Vec<String> {
        let (limit, form) = match self {
            Self::PathSegment if name == "." || name == ".." => return vec![format!("may not be '{name}'")],
            Self::PathSegment => {
                let found = ['/', '%'].into_iter().filter(|sign| name.contains(*sign));
                return found.map(|sign| format!("may not contain '{sign}'")).collect();
            }
            Self::Subdomain => (253, (!name.split('.').all(is_label)).then(|| {
                let rule = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.'";
                explain(&format!("{rule}, {ENDS}"), &["example.com"], &format!("{LABEL}(\\.{LABEL})*"))
            })),
            Self::Label if is_label(name) => (63, None),
            Self::Label if name.split('.').all(is_label) => (63, Some("must not contain dots".into())),
            Self::Label => {
                let rule = "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-'";
                (63, Some(explain(&format!("{rule}, {ENDS}"), &["my-name", "123-abc"], LABEL)))
            }
            Self::Dns1035Label => (63, (!is_label(name) || name.starts_with(|c: char| c.is_ascii_digit())).then(|| {
                let rule = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an \
                            alphabetic character, and end with an alphanumeric character";
                explain(rule, &["my-name", "abc-123"], "[a-z]([-a-z0-9]*[a-z0-9])?")
            })),
        };
        too_long(name, limit).into_iter().chain(form).collect()
    }

    /// The faults of a `generateName`, which may end in a dash.
    pub fn prefix_faults(self, prefix: &str) -> Vec<String> {
        match prefix.strip_suffix('-').filter(|stem| !stem.is_empty()) {
            Some(stem) => self.faults(&format!("{stem}a")),
            None => self.faults(prefix),
        }
    }

    /// What is wrong with the name of a kind.
    pub fn kind_fault(kind: &str) -> Option<String> {
        let faults = Self::Dns1035Label.faults(&kind.to_lowercase());
        (!faults.is_empty()).then(|| format!("may have mixed case, but should otherwise match: {}", faults.join(",")))
    }
}

/// The faults of a label key, an annotation key or a finalizer.
pub fn qualified_name_faults(text: &str) -> Vec<String> {
    let form = || {
        let rule = format!("must consist of alphanumeric characters, '-', '_' or '.', {ENDS}");
        explain(&rule, &["MyName", "my.name", "123-abc"], QUALIFIED)
    };
    let empty = || "must be non-empty".to_owned();
    let (prefix_faults, name) = match text.split_once('/') {
        None => (Vec::new(), text),
        Some((_, name)) if name.contains('/') => {
            let prefix = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
            return vec![format!("a qualified name {} {prefix}", form())];
        }
        Some(("", name)) => (vec![empty()], name),
        Some((prefix, name)) => (NameRule::Subdomain.faults(prefix), name),
    };
    let name_faults = [name.is_empty().then(empty), too_long(name, 63), (!is_qualified(name)).then(form)];
    let prefix_faults = prefix_faults.into_iter().map(|fault| format!("prefix part {fault}"));
    prefix_faults.chain(name_faults.into_iter().flatten().map(|fault| format!("name part {fault}"))).collect()
}

pub fn label_value_faults(value: &str) -> Vec<String> {
    let form = (!value.is_empty() && !is_qualified(value)).then(|| {
        let rule = "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.'";
        explain(&format!("{rule}, {ENDS}"), &["MyValue", "my_value", "12345"], &format!("({QUALIFIED})?"))
    });
    too_long(value, 63).into_iter().chain(form).collect()
}

fn is_label(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_qualified(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_word(text: &str, anywhere: fn(char) -> bool, inside: &str) -> bool {
    text.starts_with(anywhere) && text.ends_with(anywhere) && text.chars().all(|c| anywhere(c) || inside.contains(c))
}

fn too_long(text: &str, limit: usize) -> Option<String> {
    (text.len() > limit).then(|| format!("must be no more than {limit} characters"))
}

fn explain(rule: &str, examples: &[&str], pattern: &str) -> String {
    let examples: Vec<_> = examples.iter().map(|example| format!("'{example}', ")).collect();
    format!("{rule} (e.g. {}regex used for validation is '{pattern}')", examples.join(" or "))
}
