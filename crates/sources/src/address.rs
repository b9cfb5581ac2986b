use std::fmt;
use std::str::FromStr;

use semver::Version;

/// The two public registries. They use the same names for the same plugins; the first is the one that we ask.
const PUBLIC_HOSTS: [&str; 2] = ["registry.opentofu.org", "registry.terraform.io"];

/// One release of a plugin. Every part is safe to use in a path or a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PluginAddress {
    host: String,
    namespace: String,
    name: String,
    version: Version,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} {fault}. Write it like tofu://hashicorp/random:3.9.0")]
pub struct InvalidAddress {
    text: String,
    fault: &'static str,
}

impl PluginAddress {
    pub const SCHEME: &str = "tofu://";

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// What Terraform calls its type, such as `aws`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn version(&self) -> &Version {
        &self.version
    }

    pub(crate) fn is_public(&self) -> bool {
        self.host == PUBLIC_HOSTS[0]
    }

    /// The hosts under which a mirror may hold it.
    pub(crate) fn mirror_hosts(&self) -> Vec<&str> {
        if self.is_public() { PUBLIC_HOSTS.into() } else { vec![&self.host] }
    }

    /// How the names of its executable, its archive and its conda package begin.
    pub(crate) fn program(&self) -> String {
        format!("terraform-provider-{}", self.name)
    }
}

/// Reads `[tofu://][HOST/]NAMESPACE/NAME:VERSION`.
impl FromStr for PluginAddress {
    type Err = InvalidAddress;

    fn from_str(text: &str) -> Result<Self, InvalidAddress> {
        let invalid = |fault| InvalidAddress { text: text.into(), fault };
        let rest = text.trim().strip_prefix(Self::SCHEME).unwrap_or(text.trim());
        let (path, version) =
            rest.rsplit_once(':').filter(|(_, version)| !version.contains('/')).ok_or(invalid("has no version"))?;
        let version = version.strip_prefix('v').unwrap_or(version).parse();
        let version = version.map_err(|_| invalid("does not end in an exact version of three numbers"))?;
        let path = path.to_ascii_lowercase();
        let (host, namespace, name) = match path.split('/').collect::<Vec<_>>()[..] {
            [namespace, name] => (PUBLIC_HOSTS[0], namespace, name),
            [host, namespace, name] if PUBLIC_HOSTS.contains(&host) => (PUBLIC_HOSTS[0], namespace, name),
            [host, namespace, name] => (host, namespace, name),
            _ => return Err(invalid("does not have a namespace and a name")),
        };
        let is_word = |word: &str, others: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
        };
        if !(is_word(host, "-.:") && is_word(namespace, "-_") && is_word(name, "-_")) {
            return Err(invalid("has a part that is not made of letters, digits and dashes"));
        }
        Ok(Self { host: host.into(), namespace: namespace.into(), name: name.into(), version })
    }
}

impl fmt::Display for PluginAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_public() {
            write!(f, "{}/", self.host)?;
        }
        write!(f, "{}/{} {}", self.namespace, self.name, self.version)
    }
}

/// This machine's operating system and architecture, in Go's spelling.
pub(crate) fn platform() -> (&'static str, &'static str) {
    let os = match std::env::consts::OS {
        "macos" => "darwin",
        os => os,
    };
    let arch = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        arch => arch,
    };
    (os, arch)
}

#[cfg(test)]
mod tests {
    use super::PluginAddress;

    fn read(text: &str) -> Result<String, &'static str> {
        text.parse::<PluginAddress>().map(|address| address.to_string()).map_err(|error| error.fault)
    }

    #[test]
    fn reads_addresses_as_people_write_them() {
        for text in [
            "tofu://hashicorp/random:3.9.0",
            " HashiCorp/random:v3.9.0\n",
            "registry.terraform.io/hashicorp/random:3.9.0",
        ] {
            assert_eq!(read(text).unwrap(), "hashicorp/random 3.9.0");
        }
        assert_eq!(read("tofu://example.com:8443/acme/dns:1.0.0-rc1").unwrap(), "example.com:8443/acme/dns 1.0.0-rc1");
    }

    #[test]
    fn refuses_what_is_vague_or_would_leave_a_folder() {
        assert_eq!(read("tofu://example.com:8443/acme/dns"), Err("has no version"));
        for text in ["hashicorp/random:latest", "hashicorp/random:3.9", "random:3.9.0", "../a/b:1.0.0", "a/..:1.0.0"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
