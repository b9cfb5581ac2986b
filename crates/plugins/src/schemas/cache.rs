//! The cache folder. `DIGEST.schemas` is an [`Archive`]; `STAMP.digest` remembers the digest of the executable with a
//! certain path, size and time, because hashing a gigabyte takes seconds.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256, digest};

use super::archive::{self, Archive, Builder, Section};
use super::{Capabilities, Entry, IdentitySchema, SchemaError, wire};
use crate::process::{Process, Protocol, START_TIMEOUT};
use crate::wire::{IDENTITY_SCHEMAS, SCHEMA};
use crate::{Env, Failure, FailureKind};

/// Another format gets another folder, so that two releases can share a cache.
const FOLDER: &str = "schemas-v1";

pub async fn open(binary: &Path, cache_dir: &Path, env: &Env) -> Result<(String, Archive), SchemaError> {
    let folder = cache_dir.join(FOLDER);
    let in_binary = |cause| SchemaError::Binary { path: binary.into(), cause };
    let in_cache = |cause| SchemaError::Cache { path: folder.clone(), cause };
    let memo = folder.join(stamp(binary).map_err(in_binary)?).with_extension("digest");
    let archive_path = |digest: &str| folder.join(digest).with_extension("schemas");
    let cached = || {
        let digest = fs::read_to_string(&memo).ok()?;
        Archive::open(&archive_path(&digest)).ok().map(|archive| (digest, archive))
    };
    if let Some(found) = cached() {
        return Ok(found);
    }

    // Whoever comes second waits here, and then finds the work done.
    let _lock = blocking(memo.with_extension("lock"), lock).await.map_err(in_cache)?;
    if let Some(found) = cached() {
        return Ok(found);
    }
    let digest = blocking(binary.to_owned(), hash).await.map_err(in_binary)?;
    let path = archive_path(&digest);
    if Archive::open(&path).is_err() {
        let archive = blocking(fetch(binary, env).await?, pack).await.map_err(in_binary)?;
        replace(&folder, &path, &archive).map_err(in_cache)?;
    }
    replace(&folder, &memo, digest.as_bytes()).map_err(in_cache)?;
    Ok((digest, Archive::open(&path).map_err(in_cache)?))
}

struct Fetched {
    protocol: Protocol,
    schemas: wire::Reply,
    identities: wire::IdentitiesReply,
}

/// In a process of its own, because a plugin never frees the memory that answering takes.
async fn fetch(binary: &Path, env: &Env) -> Result<Fetched, Failure> {
    let mut env = env.clone();
    env.entry("GOGC".into()).or_insert("100".into());
    let process = Process::start(binary, &env).await?;
    let mut schemas: wire::Reply = process.call(SCHEMA, (), START_TIMEOUT).await?;
    Failure::check(schemas.diagnostics.drain(..))?;
    let identities = match process.call(IDENTITY_SCHEMAS, (), START_TIMEOUT).await {
        // The plugin is older than identities.
        Err(failure) if failure.kind == FailureKind::Refused => wire::IdentitiesReply::default(),
        reply => reply?,
    };
    process.end().await;
    Ok(Fetched { protocol: process.protocol, schemas, identities })
}

fn pack(Fetched { protocol, schemas, identities }: Fetched) -> io::Result<Vec<u8>> {
    let wire::Capabilities { plan_destroy, schema_call_optional } = schemas.capabilities.unwrap_or_default();
    let mut archive = Builder::new(Capabilities { plan_destroy, schema_call_optional })?;
    let mut add = |section, name: &str, schema, identity| {
        archive.add(section, name, &Entry { schema: wire::schema(schema, protocol)?, identity })
    };
    add(Section::Provider, archive::CONFIG, schemas.provider, None)?;
    add(Section::Provider, archive::META, schemas.provider_meta, None)?;
    for wire::Named { name, schema } in schemas.resources {
        let identity = identities.schemas.get(&name);
        let identity = identity.map(|it| wire::identity_type(it).map(|ty| IdentitySchema { version: it.version, ty }));
        add(Section::Resources, &name, schema, identity.transpose()?)?;
    }
    for wire::Named { name, schema } in schemas.data_sources {
        add(Section::DataSources, &name, schema, None)?;
    }
    archive.finish()
}

fn stamp(binary: &Path) -> io::Result<String> {
    let metadata = binary.metadata()?;
    let facts = format!("{binary:?} {} {:?}", metadata.len(), metadata.modified()?);
    Ok(hex::encode(digest(&SHA256, facts.as_bytes())))
}

fn hash(binary: PathBuf) -> io::Result<String> {
    let mut file = BufReader::with_capacity(1 << 18, File::open(binary)?);
    let mut context = Context::new(&SHA256);
    while let chunk @ [_, ..] = file.fill_buf()? {
        context.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hex::encode(context.finish()))
}

fn lock(path: PathBuf) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = File::create(path)?;
    file.lock()?;
    Ok(file)
}

/// Readers see the whole file or none.
fn replace(folder: &Path, path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

async fn blocking<I: Send + 'static, O: Send + 'static>(input: I, work: fn(I) -> io::Result<O>) -> io::Result<O> {
    tokio::task::spawn_blocking(move || work(input)).await?
}
