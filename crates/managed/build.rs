//! The fact tables are reviewed as text and shipped compressed.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=data");
    for cloud in ["aws", "azure", "gcp"] {
        let table = fs::read(format!("data/{cloud}.jsonl"))?;
        fs::write(Path::new(&env::var("OUT_DIR")?).join(format!("{cloud}.zst")), zstd::encode_all(&*table, 12)?)?;
    }
    Ok(())
}
