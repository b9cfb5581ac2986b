//! Paths to the programs that tests need. Each set is installed under `target/programs` when first asked for.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
};

use crate::run;

/// The provider plugins in [`plugin_dir`], with their versions.
pub const PLUGINS: [(&str, &str); 6] = [
    ("aws", "6.46.0"),
    ("azurerm", "4.74.0"),
    ("google", "7.33.0"),
    ("local", "2.9.0"),
    ("random", "3.9.0"),
    ("tls", "4.3.0"),
];

pub fn kubectl() -> PathBuf {
    kubernetes("kubectl")
}

pub fn helm() -> PathBuf {
    kubernetes("helm")
}

pub fn kustomize() -> PathBuf {
    kubernetes("kustomize")
}

pub fn prometheus() -> PathBuf {
    install("prometheus", &["prometheus=2.34".into()], &[]).join("bin/prometheus")
}

pub fn tofu() -> PathBuf {
    terraform().join("bin/tofu")
}

/// An unpacked mirror of [`PLUGINS`], for `--plugin-dir`.
pub fn plugin_dir() -> PathBuf {
    terraform().join("plugins")
}

/// The program of one of [`PLUGINS`].
pub fn plugin(name: &str) -> PathBuf {
    let (_, version) = PLUGINS.iter().find(|(known, _)| *known == name).expect("the name of one of PLUGINS");
    let only_entry = |folder: PathBuf| {
        let entry = fs::read_dir(&folder).ok().and_then(|mut entries| entries.next()?.ok());
        entry.unwrap_or_else(|| panic!("{} is empty", folder.display())).path()
    };
    only_entry(only_entry(plugin_dir().join("registry.terraform.io/hashicorp").join(name).join(version)))
}

/// A Python that has the official Kubernetes client, moto and boto3.
pub fn python() -> PathBuf {
    // conda-forge's moto is older, and lacks what several of its services import.
    let conda = ["python=3.13", "pip", "python-kubernetes=34"].map(String::from);
    install("python", &conda, &["moto[server]==5.2.7"]).join("bin/python")
}

/// A Python that has Crossplane's SDK for composition functions.
pub(crate) fn function_sdk() -> PathBuf {
    let conda = ["python=3.13", "pip"].map(String::from);
    install("function-sdk", &conda, &["crossplane-function-sdk-python==0.15.1"]).join("bin/python")
}

pub(crate) fn kubernetes(program: &str) -> PathBuf {
    let conda = ["kubernetes-client=1.34", "kubernetes-server=1.34", "etcd", "kubernetes-helm", "kustomize"];
    install("kubernetes", &conda.map(String::from), &[]).join("bin").join(program)
}

fn terraform() -> PathBuf {
    let plugins = PLUGINS.iter().map(|(name, version)| format!("terraform-provider-{name}={version}"));
    install("terraform", &plugins.chain(["opentofu".into()]).collect::<Vec<_>>(), &[])
}

/// Returns a prefix that holds the packages. The list of them is written last, so an interrupted install is redone.
fn install(name: &str, conda: &[String], pip: &[&str]) -> PathBuf {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the workspace folder");
    let root = workspace.join("target/programs");
    fs::create_dir_all(&root).expect("create target/programs");
    let lock = File::create(root.join(format!("{name}.lock"))).expect("create a lock file");
    lock.lock().expect("lock target/programs");

    let prefix = root.join(name);
    let receipt = prefix.join("packages.txt");
    let packages = conda.iter().map(String::as_str).chain(pip.iter().copied()).collect::<Vec<_>>().join(" ");
    if fs::read_to_string(&receipt).is_ok_and(|installed| installed == packages) {
        return prefix;
    }
    let installer = installer().unwrap_or_else(|| {
        panic!(
            "The tests need {packages}, and install them with micromamba, mamba or conda, but none of those is on the \
             PATH. Install micromamba (https://mamba.readthedocs.io) and run the tests again."
        )
    });
    // The test harness swallows `eprintln!`, and this can take minutes.
    let _ = writeln!(io::stderr(), "installing {packages} into {}", prefix.display());
    let _ = fs::remove_dir_all(&prefix);
    let create = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
    run(Command::new(installer).args(create).arg(&prefix).args(conda), "").success();
    if !pip.is_empty() {
        run(Command::new(prefix.join("bin/python")).args(["-m", "pip", "install", "--quiet"]).args(pip), "").success();
    }
    fs::write(receipt, packages).expect("record the installed packages");
    prefix
}

fn installer() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let find = |name| env::split_paths(&path).map(|folder| folder.join(name)).find(|program| program.is_file());
    ["micromamba", "mamba", "conda"].into_iter().find_map(find)
}
