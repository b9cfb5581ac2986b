//! The data folder: its lock, its format, its key, and backups.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::prelude::*;
use elevon_apiserver::{Error, Options, Server, backup, restore};
use serde_json::json;

use crate::harness::*;

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const MARKER: &str = "a-marker-that-must-not-leak";

async fn store_marker(it: &Fixture) {
    let secret = json!({"metadata": {"name": "a", "annotations": {"copy": MARKER}}, "stringData": {"a": MARKER}});
    it.admin.post(SECRETS, secret).await.ok();
}

async fn assert_marker_is_read(it: &Fixture) {
    assert_eq!(it.admin.get(&format!("{SECRETS}/a")).await.ok()["data"]["a"], BASE64_STANDARD.encode(MARKER));
}

fn holds(file: &Path, text: &str) -> bool {
    fs::read(file).unwrap().windows(text.len()).any(|window| window == text.as_bytes())
}

async fn refusal(options: &Options) -> Error {
    Server::open(options.clone()).await.err().unwrap()
}

#[tokio::test]
async fn no_file_holds_a_secret_or_is_open_to_others() {
    let it = Fixture::start().await;
    store_marker(&it).await;
    it.admin.post(MAPS, json!({"metadata": {"name": "a"}, "data": {"a": "in-the-clear"}})).await.ok();
    backup(it.data_dir(), &it.data_dir().join("backup"), true).unwrap();
    let files: Vec<_> = fs::read_dir(it.data_dir()).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.iter().any(|file| holds(file, "in-the-clear")), "the search can find things");
    for file in &files {
        assert!(
            !holds(file, MARKER) && !holds(file, &BASE64_STANDARD.encode(MARKER)) && !holds(file, "PRIVATE KEY"),
            "{file:?}"
        );
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}

#[tokio::test]
async fn a_start_that_could_do_harm_is_refused() {
    let it = Fixture::start().await;
    store_marker(&it).await;
    assert!(matches!(refusal(&it.options).await, Error::InUse(_)));
    it.server.close().await;
    it.own.post(MAPS, named("a")).await.refused(503, "shutting down");

    let key_file = it.data_dir().join("encryption.key");
    let key = fs::read(&key_file).unwrap();
    fs::remove_file(&key_file).unwrap();
    assert!(matches!(refusal(&it.options).await, Error::MissingKey(_)));
    fs::write(&key_file, BASE64_STANDARD.encode([7; 32])).unwrap();
    assert!(matches!(refusal(&it.options).await, Error::WrongKey(_)));
    fs::write(&key_file, key).unwrap();

    let set_format = |format: i64| {
        rusqlite::Connection::open(it.data_dir().join("store.db"))?.pragma_update(None, "user_version", format)
    };
    set_format(2).unwrap();
    assert!(matches!(refusal(&it.options).await, Error::NewerFormat { found: 2, .. }));
    set_format(1).unwrap();
    assert_marker_is_read(&it.restart().await).await;
}

#[tokio::test]
async fn a_key_outside_the_folder_is_rotated_and_stays_out_of_backups() {
    let it = Fixture::with(|options| options.encryption_key_file = Some(options.data_dir.with_file_name("key"))).await;
    store_marker(&it).await;
    let (key_file, new) = (it.folder.path().join("key"), BASE64_STANDARD.encode([7; 32]));
    let old = fs::read_to_string(&key_file).unwrap();
    fs::write(&key_file, format!("{new}\n{old}")).unwrap();
    let it = it.restart().await;
    fs::write(&key_file, &new).unwrap();
    let it = it.restart().await;
    assert_marker_is_read(&it).await;

    let (file, target) = (it.folder.path().join("backup"), it.folder.path().join("restored"));
    assert!(!backup(it.data_dir(), &file, true).unwrap());
    assert!(matches!(restore(&file, &target, None), Err(Error::MissingKey(_))));
    restore(&file, &target, Some(&key_file)).unwrap();

    it.server.close().await;
    fs::write(&key_file, old).unwrap();
    assert!(matches!(refusal(&it.options).await, Error::WrongKey(_)));
}

#[tokio::test]
async fn a_restored_store_has_the_objects_and_later_revisions() {
    let it = Fixture::start().await;
    store_marker(&it).await;
    it.admin.post(CRDS, widgets()).await.ok();
    let kept = it.admin.post(WIDGETS, widget("kept", json!({}))).await.ok();
    let (file, target) = (it.folder.path().join("backup"), it.folder.path().join("restored"));
    assert!(backup(it.data_dir(), &file, true).unwrap());
    assert!(backup(it.data_dir(), &file, true).is_ok(), "a backup replaces an earlier one");
    for own in ["store.db", "encryption.key"] {
        assert!(matches!(backup(it.data_dir(), &it.data_dir().join(own), true), Err(Error::NotABackup(_))));
    }
    let lost = it.admin.post(WIDGETS, widget("lost", json!({}))).await.ok();

    assert!(matches!(restore(&file, it.data_dir(), None), Err(Error::InUse(_))));
    let bytes = fs::read(&file).unwrap();
    for broken in [&bytes[..bytes.len() / 2], b"not a database, but long enough to be taken for one", b""] {
        fs::write(file.with_extension("broken"), broken).unwrap();
        assert!(matches!(
            restore(&file.with_extension("broken"), &target, None),
            Err(Error::Damaged { .. } | Error::NotAStore(_))
        ));
    }
    restore(&file, &target, None).unwrap();
    assert!(matches!(restore(&file, &target, None), Err(Error::NotEmpty(_))));

    let copy = Fixture::open(Options { data_dir: target, ..it.options.clone() }, it.folder.clone()).await;
    assert_marker_is_read(&copy).await;
    let list = copy.admin.get(WIDGETS).await.ok();
    assert_eq!(list["items"], json!([kept]));
    assert!(revision(&list) > revision(&lost));
    let mut watch = copy.admin.watch(&format!("{WIDGETS}?watch=1&resourceVersion={}", revision(&lost))).await;
    assert_eq!(watch.event().await["object"]["code"], 410);
    let note = copy.admin.get("/api/v1/namespaces/elevon-system/configmaps/restored").await.ok();
    assert!(note["data"]["at"].as_str() >= lost["metadata"]["creationTimestamp"].as_str());
}
